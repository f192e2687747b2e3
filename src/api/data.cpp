#include "tpgr/data.h"

#include <fmt/core.h>

#include <numeric>

#include "base/parallel.h"
#include "dataset/cells.h"
#include "dataset/raw_events.h"
#include "evaluation/demo_data.h"
#include "io/items/item_file.h"
#include "io/logs/read_log.h"
#include "io/read_dataset.h"
#include "io/schema/choose_scale.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Adds an item file to the catalog and its warnings to the summary.
void read_item_file(Dataset& dataset, const Source& source, const ReadOptions& options, bool lists_file) {
  const ItemFile file = ItemFile::open(source, ItemFileUse::kDescribe, dataset.catalog.ids, options);
  if (lists_file) dataset.summary.files.push_back(file.table->describe() + "; items");
  dataset.summary.notes.append_range(add_item_file(dataset.catalog, file));
}

Dataset make_catalog_only_dataset(const Source& items, const ReadOptions& options) {
  constexpr double kDefaultMaxCount = 100;
  if (items.empty())
    throw InputError(
        fmt::format("nothing to train on; give a log, or {} to start without one", format_option("items")));
  if (!options.context_columns.empty())
    throw InputError(format_option("context-columns") + " needs a log; give one, or drop the option");
  const std::string scale_option = format_option("scale", "LOW:HIGH");
  if (options.feedback == "ratings" && options.scale.empty())
    throw InputError(
        fmt::format("without a log, {} needs {}", format_option("feedback", "ratings"), scale_option));
  Dataset dataset{.encoding = options.encoding};
  dataset.scale = parse_declared_scale(options).value_or(
      options.feedback == "counts" ? RewardScale{FeedbackKind::kCounts, 0, kDefaultMaxCount} : RewardScale{});
  dataset.scale = apply_unrated_option(dataset.scale, options);
  DataSummary& summary = dataset.summary;
  read_item_file(dataset, items, options, true);
  if (dataset.catalog.size() == 0)
    throw InputError(fmt::format("{}: no items; list at least one", items.name()));
  dataset.catalog.resolve_id_type(dataset.catalog.has_text_ids);
  summary.items = dataset.interactions.column_count = dataset.catalog.size();
  summary.separator = summary.columns = "none";
  summary.feedback = dataset.scale.name();
  summary.rewards = dataset.scale.describe();
  if (options.feedback == "auto" && !parse_declared_scale(options))
    summary.notes.push_back("feedback is interpreted as likes; for ratings, pass " + scale_option);
  summary.notes.emplace_back(
      "without a log the model is untrained; serve it with online learning to train it");
  return dataset;
}

/// Adds the items that occur only in an item file or as an empty matrix column.
void complete_catalog(Dataset& dataset, const Source& log, const Source& items, const ReadOptions& options) {
  Catalog& catalog = dataset.catalog;
  std::vector<std::string>& notes = dataset.summary.notes;
  if (!items.empty()) dataset.item_files = {items};
  for (const Source& file : std::exchange(dataset.item_files, {}))
    read_item_file(dataset, file, options, log.frame() == nullptr);
  if (const size_t unused = catalog.add_matrix_columns(log); unused > 0)
    notes.push_back(fmt::format("{}: {} column(s) are empty, and join the catalog", log.name(), unused));
  catalog.resolve_id_type(catalog.has_text_ids);
  dataset.unlogged_item_count = catalog.size() - dataset.interactions.column_count;
  dataset.summary.items = dataset.interactions.column_count = catalog.size();
}

}  // namespace

Data Data::read(const Source& log, const ReadOptions& options, const Source& items, int threads) {
  check_options(options);
  if (log.empty()) return Data(std::make_shared<Dataset>(make_catalog_only_dataset(items, options)));
  auto dataset = std::make_shared<Dataset>();
  auto raw_events = std::make_shared<RawEvents>();
  run_with_threads(threads, [&] { *dataset = read_dataset(log, options, *raw_events); });
  complete_catalog(*dataset, log, items, options);
  return Data(std::move(dataset), std::move(raw_events));
}

DataSummary Data::inspect(const Source& log, const ReadOptions& options) {
  check_options(options);
  Dataset dataset = read_dataset(log, options);
  complete_catalog(dataset, log, {}, options);
  return std::move(dataset.summary);
}

Data Data::logged_items_only() const {
  if (dataset_->unlogged_item_count == 0) return *this;
  auto dataset = std::make_shared<Dataset>(*dataset_);
  std::vector<ItemId> old_to_new_index(dataset->catalog.size(), kNone);
  std::iota(old_to_new_index.begin(), old_to_new_index.end() - dataset->unlogged_item_count, 0);
  dataset->catalog = dataset->catalog.remap_items(old_to_new_index);
  dataset->summary.items = dataset->interactions.column_count = dataset->catalog.size();
  // Replaces the note that these items were added to the catalog.
  dataset->summary.notes.back() =
      fmt::format("items of the item file excluded because they are not in the log: {}",
                  std::exchange(dataset->unlogged_item_count, 0));
  return Data(std::move(dataset), raw_events_);
}

Data Data::demo() {
  return Data(std::make_shared<Dataset>(make_demo_dataset()));
}

const DataSummary& Data::summary() const {
  return dataset_->summary;
}

bool are_integer_users(std::span<const std::string> users, const Source& log, const ReadOptions& options) {
  return std::ranges::all_of(users, is_integer_id) && !has_text_users(log, options);
}

}  // namespace tpgr

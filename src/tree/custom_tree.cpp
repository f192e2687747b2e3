#include "tree/custom_tree.h"

#include <fmt/core.h>

#include <cmath>

#include "base/array_checks.h"
#include "base/memory.h"
#include "dataset/cells.h"
#include "io/items/item_vectors.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

void check_tree_options(const TrainOptions& options) {
  const auto reject_if = [](bool conflicts, const std::string& option, std::string_view reason,
                            std::string_view ignored) {
    if (conflicts)
      throw InputError(
          fmt::format("{} {}, so {} cannot apply; remove one", option, reason, format_option(ignored)));
  };
  const bool has_file = !options.vectors.empty();
  const bool has_method = options.tree_vectors != "auto";
  const std::string_view vectors = has_file ? "vectors" : "tree-vectors";
  if (!options.tree.empty()) {
    reject_if(has_file || has_method, format_option("tree"), "gives the groups", vectors);
    reject_if(options.tree_split != "auto", format_option("tree"), "gives the groups", "tree-split");
    reject_if(options.depth != 0, format_option("tree"), "gives the levels", "depth");
  }
  reject_if(has_file && has_method, format_option("vectors"), "gives the vectors", "tree-vectors");
  reject_if(options.tree_split == "random" && (has_file || has_method), format_option("tree-split", "random"),
            "reads no vectors", vectors);
}

void report_missing(const std::string& file, size_t count, const IdTable& items, std::string_view fallback,
                    std::vector<std::string>& notes) {
  if (count == items.size())
    throw InputError(fmt::format("{}: none of its items is in the data; use the ids of the data, such as {}",
                                 file, quote_excerpt(items[0])));
  if (count > 0)
    notes.push_back(fmt::format("{}: lacks {} of {} items, which {}", file, count, items.size(), fallback));
}

using KnownVectors = std::vector<std::pair<ItemId, std::span<const float>>>;

KnownVectors match_vectors(const ItemVectors& input, const std::string& file, const IdTable& items,
                           std::vector<std::string>& notes) {
  notes.append_range(input.notes);
  KnownVectors known;
  for (size_t row = 0; row < input.ids.size(); ++row) {
    if (const ItemId item = items.find(input.ids[row]); item != kNone)
      known.emplace_back(item, input.values.row(row));
  }
  if (known.empty()) report_missing(file, items.size(), items, "", notes);
  if (const size_t unknown = input.ids.size() - known.size(); unknown > 0)
    notes.push_back(fmt::format("{}: rows skipped because their item is unknown: {}", file, unknown));
  return known;
}

/// The range [-2, 2] keeps all distances finite.
void store_vectors(const KnownVectors& known, CustomTree& custom) {
  for (const auto& [item, values] : known) {
    for (size_t axis = 0; axis < custom.vector_mean.size(); ++axis) {
      custom.vectors.row(item)[axis] = static_cast<float>(
          std::clamp((double{values[axis]} - custom.vector_mean[axis]) / custom.vector_scale, -2.0, 2.0));
    }
  }
}

}  // namespace

CustomTree CustomTree::read_vectors(const Source& source, const IdTable& items, bool is_centered,
                                    std::vector<std::string>& notes) {
  const ItemVectors input = read_item_vectors(source);
  const KnownVectors known = match_vectors(input, source.name(), items, notes);
  if (is_centered)
    report_missing(source.name(), items.size() - known.size(), items, "get the mean vector", notes);
  const size_t width = input.values.cols();
  require_memory(3.0 * items.size() * width * sizeof(float));  // The splitter and the model each make a copy.
  CustomTree custom{.vectors = {items.size(), width}, .vector_scale = 1e-30F};
  std::vector<double> sums(width);
  for (const auto& [item, values] : known) {
    for (size_t axis = 0; const float value : values) {
      sums[axis++] += value;
      custom.vector_scale = std::max(custom.vector_scale, std::abs(value));
    }
  }
  for (const double sum : std::span(sums).first(input.width))
    custom.vector_mean.push_back(is_centered ? static_cast<float>(sum / known.size()) : 0);
  store_vectors(known, custom);
  return custom;
}

void CustomTree::update_vectors(const Source& source, const IdTable& items, std::vector<std::string>& notes) {
  const ItemVectors input = read_item_vectors(source);
  if (input.width != vector_mean.size()) {
    throw InputError(
        fmt::format("{}: its vectors have {} coordinates, but the model's have {}; use the same embedding "
                    "model, or train again",
                    source.name(), input.width, vector_mean.size()));
  }
  store_vectors(match_vectors(input, source.name(), items, notes), *this);
}

CustomTree CustomTree::read(const TrainOptions& options, const Catalog& catalog, const std::string& encoding,
                            std::vector<std::string>& notes) {
  check_tree_options(options);
  CustomTree custom;
  if (!options.vectors.empty())
    custom = read_vectors(options.vectors.in_encoding(encoding), catalog.ids, true, notes);
  if (!options.tree.empty()) {
    custom.hierarchy = read_hierarchy(options.tree.in_encoding(encoding), catalog.ids, notes);
    report_missing(options.tree.name(), std::ranges::count(custom.hierarchy.groups, kNone), catalog.ids,
                   "form one more group", notes);
  }
  return custom;
}

CustomTree CustomTree::remap_items(std::span<const ItemId> old_to_new_index, size_t item_count) const {
  CustomTree custom{
      DenseMatrix(vectors.rows() == 0 ? 0 : item_count, vectors.cols()),
      {hierarchy.parents, Array<std::uint32_t>(hierarchy.groups.empty() ? 0 : item_count, kNone)},
      vector_mean,
      vector_scale};
  for (ItemId item = 0; item < old_to_new_index.size(); ++item) {
    const ItemId new_index = old_to_new_index[item];
    if (new_index == kNone) continue;
    if (item < vectors.rows()) std::ranges::copy(vectors.row(item), custom.vectors.row(new_index).begin());
    if (item < hierarchy.groups.size()) custom.hierarchy.groups[new_index] = hierarchy.groups[item];
  }
  return custom;
}

bool CustomTree::is_valid() const {
  return (vector_mean.empty() || pad_size(vector_mean.size()) == vectors.cols()) && vector_scale > 0 &&
         (vectors.rows() == 0 || vectors.cols() % kPad == 0) &&
         all_satisfy(vectors.values(), [](float value) { return std::abs(value) <= 2; });
}

}  // namespace tpgr

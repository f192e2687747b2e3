#include "model/catalog_edit.h"

#include <fmt/format.h>

#include <ranges>

#include "base/memory.h"
#include "evaluation/fixed_list.h"
#include "io/items/item_file.h"
#include "models/two_stage/sequence_training/sequence_update.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/two_stage_policy.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Builds the updated model without modifying the old one.
class CatalogEditor {
 public:
  CatalogEditor(const ModelState& old, const UpdateOptions& options)
      : old_(old),
        options_(options),
        old_policy_(old.get_updatable_policy()),
        next_(std::make_shared<ModelState>(ModelState{old.options, old.catalog, old.scale})) {}

  UpdateResult run(const ReadOptions& read_options, const Callbacks& callbacks) {
    ItemFile added = ItemFile::open(options_.add, ItemFileUse::kAdd, old_.catalog.ids, read_options);
    ItemFile removed = ItemFile::open(options_.remove, ItemFileUse::kSelect, old_.catalog.ids, read_options);
    share_item_column_option(added, removed);
    if (added) notes_.append_range(add_item_file(next_->catalog, added));
    added = {};
    if (!options_.data.empty() && old_.users.size() == 0) {
      throw InputError(
          fmt::format("{} needs a model that was trained on a log; train a new model on these rows",
                      format_option("data")));
    }
    UserUpdate users(old_, options_, notes_);
    if (!options_.data.empty()) users.read_log(read_options, next_->catalog);
    remove_items(removed);
    next_->catalog.resolve_id_type(!old_.integer_ids);
    next_->integer_ids = next_->catalog.has_integer_ids();
    next_->origin = old_.origin;

    const size_t pair_count = users.apply(old_to_new_index_, *next_, interactions_);
    next_->custom_tree = old_.custom_tree.remap_items(old_to_new_index_, next_->catalog.size());
    edit_content();
    assign_content_neighbors();
    build_policy(pair_count > 0, callbacks);
    const size_t kept = old_.catalog.size() - std::ranges::count(old_to_new_index_, kNone);
    return {Model(next_), next_->catalog.size() - kept, old_.catalog.size() - kept, pair_count, notes_};
  }

 private:
  void remove_items(const ItemFile& file) {
    Catalog& catalog = next_->catalog;
    next_->removed_items = old_.removed_items;
    std::vector<ItemId> indices(catalog.size());
    if (file) {
      const std::vector<std::string> ids = read_id_file(file, catalog.ids, notes_);
      for (const ItemId item : catalog.find_ids(ids, options_.remove.name(), notes_)) {
        if (std::exchange(indices[item], kNone) != kNone)
          next_->removed_items.push_back(hash_bytes(catalog.ids[item]));
      }
      std::ranges::sort(next_->removed_items);
    }
    ItemId kept = 0;
    for (ItemId& index : indices) index = index == kNone ? kNone : kept++;
    if (kept == 0)
      throw InputError(
          fmt::format("{}: this would remove every item; keep at least one", options_.remove.name()));
    if (kept < indices.size()) catalog = catalog.remap_items(indices);
    // Loading skips this check, which would double the load time.
    if (catalog.size() != kept)
      throw InputError("the model's catalog has a duplicate id; restore it from a backup or retrain it");
    old_to_new_index_.assign(indices.begin(), indices.begin() + old_.catalog.size());
  }

  /// Returns, per item of the new catalog, whether it has interactions.
  std::vector<bool> find_warm_items() const {
    std::vector<bool> is_warm(next_->catalog.size());
    for (const SparseEntry entry : interactions_.entries) is_warm[entry.index] = true;
    const ItemIndex& index = old_policy_.index;
    for (ItemId item = 0; item < old_to_new_index_.size(); ++item) {
      if (old_to_new_index_[item] != kNone && index.factors.statistics[index.get_item_row(item)].has_users())
        is_warm[old_to_new_index_[item]] = true;
    }
    return is_warm;
  }

  bool has_content_vectors() const {
    return old_policy_.index.content && !old_policy_.index.content->vectors.empty();
  }

  void edit_content() {
    if (!old_policy_.index.content) return;
    const Catalog& catalog = next_->catalog;
    CustomTree& custom = next_->custom_tree;
    if (has_content_vectors() && !options_.vectors.empty())
      custom.update_vectors(options_.vectors, catalog.ids, notes_);
    content_ = std::make_shared<ContentIndex>(
        old_policy_.index.content->edit(old_.catalog, catalog, old_to_new_index_, custom.vectors));
    const ItemId first_new_item = old_.catalog.size() - std::ranges::count(old_to_new_index_, kNone);
    const auto count =
        std::ranges::count_if(std::views::iota(first_new_item, static_cast<ItemId>(catalog.size())),
                              [&](ItemId item) { return !content_->vectors.has_vector(item); });
    if (has_content_vectors() && count > 0)
      notes_.push_back(
          fmt::format("new items without a vector, which {} gives: {}", format_option("vectors"), count));
  }

  /// A cold item's neighbors come from the first available of: its vector, the old model, the fields that the
  /// model uses, any field.
  void assign_content_neighbors() {
    const std::vector<bool> is_warm = find_warm_items();
    std::vector<bool> is_resolved = is_warm;
    std::vector<ContentNeighbor> neighbors;
    const auto list_unresolved = [&] {
      return std::views::iota(ItemId{0}, static_cast<ItemId>(is_resolved.size())) |
             std::views::filter([&](ItemId item) { return !is_resolved[item]; }) |
             std::ranges::to<std::vector>();
    };
    const auto add_neighbors = [&](const std::vector<ContentNeighbor>& additions, bool is_new) {
      for (const ContentNeighbor neighbor : additions) is_resolved[neighbor.item] = true;
      neighbors.append_range(additions);
      if (is_new) new_neighbors_.append_range(additions);
    };

    if (!options_.vectors.empty() && !has_content_vectors()) {
      const std::vector<ItemId> cold_items = list_unresolved();
      add_neighbors(find_neighbors_from_file(cold_items, is_warm), true);
      notes_.push_back(fmt::format("items initialized from their vectors: {}",
                                   cold_items.size() - list_unresolved().size()));
    }
    std::vector<ContentNeighbor> earlier;
    for (const ContentNeighbor neighbor : old_.content_neighbors) {
      const ContentNeighbor moved{old_to_new_index_[neighbor.item], old_to_new_index_[neighbor.warm_item]};
      if (moved.item != kNone && moved.warm_item != kNone && !is_resolved[moved.item])
        earlier.push_back(moved);
    }
    add_neighbors(earlier, false);
    if (content_) add_neighbors(find_content_neighbors(*content_, list_unresolved(), is_warm), true);
    if (const std::vector<ItemId> cold_items = list_unresolved(); !cold_items.empty()) {
      add_neighbors(find_content_neighbors(ContentIndex::make_untrained(next_->catalog, {}, Random(0)),
                                           cold_items, is_warm),
                    true);
    }
    if (const size_t count = list_unresolved().size();
        count > 0 && !old_policy_.index.online_statistics.is_untrained) {
      notes_.push_back(
          fmt::format("items with no interactions, vector, shared word or shared attribute, which depend on "
                      "exploration: {}",
                      count));
    }
    std::ranges::sort(new_neighbors_);
    std::ranges::sort(neighbors);
    next_->content_neighbors.append(neighbors);
  }

  std::vector<ContentNeighbor> find_neighbors_from_file(std::span<const ItemId> cold_items,
                                                        const std::vector<bool>& is_warm) {
    const DenseMatrix vectors =
        CustomTree::read_vectors(options_.vectors, next_->catalog.ids, false, notes_).vectors;
    const ContentIndex content{.tokens = {.starts = Array<std::uint64_t>(vectors.rows() + 1)},
                               .vectors = ContentVectors::fit(vectors, Random(0))};
    if (std::ranges::none_of(std::views::iota(size_t{0}, is_warm.size()), [&](size_t item) {
          return is_warm[item] && content.vectors.has_vector(item);
        })) {
      throw InputError(
          fmt::format("{}: has no vector of an item with interactions; include the existing items as "
                      "neighbors for new ones",
                      options_.vectors.name()));
    }
    return find_content_neighbors(content, cold_items, is_warm);
  }

  /// A new item takes the topic of its most similar old neighbor, if it has one.
  void assign_topics(const ItemIndex& index) {
    if (old_.topics.empty()) return;
    Array<Topic> kept(next_->catalog.size(), kNone);
    for (ItemId item = 0; item < old_to_new_index_.size(); ++item) {
      if (old_to_new_index_[item] != kNone) kept[old_to_new_index_[item]] = old_.topics[item];
    }
    next_->topics = kept;
    for (ItemId item = 0; item < kept.size(); ++item) {
      if (kept[item] != kNone) continue;
      float max_similarity = 0;
      for (const NeighborEdge edge : index.neighbors.get_edges(index.get_item_row(item))) {
        const Topic topic = kept[index.tree.leaves()[edge.target]];
        if (topic == kNone || edge.similarity() <= max_similarity) continue;
        max_similarity = edge.similarity();
        next_->topics[item] = topic;
      }
    }
    if (const size_t count = std::ranges::count(next_->topics, kNone); count > 0)
      notes_.push_back(
          fmt::format("items with no topic, to which the topic limit does not apply: {}", count));
  }

  SequenceIndex update_sequence_index(const Callbacks& callbacks, Random random) const {
    const Catalog& catalog = next_->catalog;
    SequenceIndex sequence = get_sequence_by_item(old_policy_.index, old_to_new_index_, catalog.size());
    if (sequence.empty()) return sequence;
    // An update with new rows has just rebuilt the users' data, with the catalog's item indices.
    const std::shared_ptr<const UserData> users = next_->users.load_data();
    EventLog events = make_event_log(users->events, users->times, old_.scale);
    events.rows.column_count = catalog.size();
    update_from_log(sequence, events, callbacks, random.fork({kNone}));
    return sequence;
  }

  void build_policy(bool rebuilds_index, const Callbacks& callbacks) {
    const IndexSettings settings =
        IndexSettings::from_options(old_.options, &next_->custom_tree, "update", content_);
    const Random random(old_.options.seed);
    require_memory(rebuilds_index ? estimate_index_bytes(interactions_, settings.dimensions)
                                  : estimate_edit_bytes(old_policy_.index, interactions_));
    ItemIndex index = rebuilds_index
                          ? build_index(interactions_, update_sequence_index(callbacks, random),
                                        next_->content_neighbors, settings, callbacks, random)
                          : edit_index(old_policy_.index, {old_to_new_index_, new_neighbors_, interactions_},
                                       settings, callbacks, random);
    assign_topics(index);
    const auto policy =
        std::make_shared<TwoStagePolicy>(std::move(index), old_policy_.ranking_stage, next_->topics);
    policy->context = old_policy_.context.remap_items(old_to_new_index_, next_->catalog.size());
    next_->set_policy(policy);

    if (!rebuilds_index) next_->learned_logs = old_.learned_logs;
    const bool has_all_data =
        interactions_.row_count() == next_->users.size() && next_->learned_logs.spans.empty();
    next_->fixed_list = has_all_data
                            ? compute_fixed_list(interactions_)
                            : remap_fixed_list(old_.fixed_list, old_to_new_index_, next_->catalog.size());
  }

  const ModelState& old_;
  const UpdateOptions& options_;
  const TwoStagePolicy& old_policy_;
  std::shared_ptr<ModelState> next_;
  std::vector<ItemId> old_to_new_index_;  // kNone for a removed item.
  CsrMatrix interactions_;                // [users, new items]. It has no rows if the users file is missing.
  ContentIndexPtr content_;
  std::vector<ContentNeighbor> new_neighbors_;
  std::vector<std::string> notes_;
};

}  // namespace

UpdateResult edit_catalog(const ModelState& model, const UpdateOptions& options,
                          const ReadOptions& read_options, const Callbacks& callbacks) {
  return CatalogEditor(model, options).run(read_options, callbacks);
}

}  // namespace tpgr

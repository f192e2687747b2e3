#include "evaluation/fixed_list.h"

#include <algorithm>
#include <numeric>

#include "base/index_map.h"

namespace tpgr {
namespace {

class FixedListAgent final : public Agent {
 public:
  FixedListAgent(std::span<const ItemId> list, std::shared_ptr<const void> owner)
      : list_(list), owner_(std::move(owner)) {}

  void reset() override {
    seen_.clear();
    first_unseen_ = 0;
  }

  void observe(const Event& event) override {
    seen_.insert(event.item);
    while (first_unseen_ < list_.size() && seen_.find(list_[first_unseen_]) != kNone) ++first_unseen_;
  }

  void select_items(size_t k, std::vector<ScoredItem>& best) override {
    best.clear();
    for (size_t rank = first_unseen_; rank < list_.size() && best.size() < k; ++rank) {
      if (seen_.find(list_[rank]) == kNone) best.push_back({list_[rank], -static_cast<float>(rank)});
    }
  }

 private:
  std::span<const ItemId> list_;
  std::shared_ptr<const void> owner_;
  IndexMap seen_;
  size_t first_unseen_ = 0;
};

}  // namespace

Array<ItemId> compute_fixed_list(const CsrMatrix& users) {
  Array<double> total_rewards(users.column_count);
  for (const SparseEntry entry : users.entries) total_rewards[entry.index] += entry.reward;
  Array<ItemId> list(users.column_count);
  std::ranges::iota(list, 0);
  std::ranges::stable_sort(list, std::greater(), [&](ItemId item) { return total_rewards[item]; });
  return list;
}

Array<ItemId> remap_fixed_list(std::span<const ItemId> list, std::span<const ItemId> old_to_new_index,
                               size_t item_count) {
  IndexMap items;
  for (const ItemId item : list) {
    if (old_to_new_index[item] != kNone) items.insert(old_to_new_index[item]);
  }
  for (ItemId item = 0; item < item_count; ++item) items.insert(item);
  return Array<ItemId>(items.keys());
}

AgentFactory make_fixed_list_factory(std::span<const ItemId> list, const std::shared_ptr<const void>& owner) {
  return [list, owner] { return std::make_unique<FixedListAgent>(list, owner); };
}

}  // namespace tpgr

// Masking of ineligible items, such as those already shown. A mask over the whole catalog would cost O(N) to
// reset, so a session copies only the node masks that it changes (copy-on-write).
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/index_map.h"
#include "kernels/kernels.h"
#include "tree/item_filter.h"

namespace tpgr {

/// Sets the score of every slot outside `mask` to kMaskedLogit.
inline void apply_mask(SlotMask mask, std::span<float> scores) {
  for (size_t word = 0; word < mask.size(); ++word) {
    for (std::uint64_t masked_bits = ~mask[word]; masked_bits != 0; masked_bits &= masked_bits - 1) {
      const size_t position = word * 64 + std::countr_zero(masked_bits);
      if (position >= scores.size()) return;
      scores[position] = kernels::kMaskedLogit;
    }
  }
}

/// The items that may be recommended. A slot is eligible if and only if its subtree has an eligible item.
class Eligibility {
 public:
  /// Starts with every item eligible. The tree must outlive this.
  explicit Eligibility(const Tree& tree)
      : tree_(&tree), base_(&tree.occupied()), items_per_bucket_(tree.fanout()) {}
  /// Starts with the filter's items. The filter must outlive this.
  explicit Eligibility(const ItemFilter& filter)
      : tree_(&filter.tree()),
        base_(&filter.masks()),
        items_per_bucket_(filter.items_per_bucket()),
        is_selective_(10 * filter.item_count() <= 9 * filter.tree().item_count()) {}

  const Tree& tree() const { return *tree_; }
  /// The approximate number of eligible items in a leaf bucket that has any.
  float items_per_bucket() const { return items_per_bucket_; }
  /// Whether the initial filter removes at least a tenth of the catalog.
  bool is_selective() const { return is_selective_; }

  /// Returns the node's eligible slots. Valid until the next `exclude` or `reset`.
  SlotMask get_mask(NodeId node) const {
    const size_t words = tree_->mask_word_count();
    const std::uint32_t copy = copied_nodes_.find(node);
    return copy == kNone ? base_->slice(node * words, words) : SlotMask(&masks_[copy * words], words);
  }

  bool is_slot_eligible(SlotId slot) const {
    return is_in_base_mask(slot) &&
           is_set(get_mask(tree_->get_parent_node(slot)), tree_->get_child_index(slot));
  }
  bool is_eligible(ItemId item) const { return is_slot_eligible(tree_->item_slot(item)); }
  bool is_empty() const { return none_set(get_mask(kRoot)); }

  /// O(depth).
  void exclude(ItemId item);
  void reset() {
    copied_nodes_.clear();
    masks_.clear();
  }

 private:
  bool is_in_base_mask(SlotId slot) const {
    const auto [word, bit] = tree_->get_mask_bit(slot);
    return ((*base_)[word] & bit) != 0;
  }

  const Tree* tree_;
  const Array<std::uint64_t>* base_;
  float items_per_bucket_;
  bool is_selective_ = false;
  IndexMap copied_nodes_;
  std::vector<std::uint64_t> masks_;
};

}  // namespace tpgr

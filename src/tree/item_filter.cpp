#include "tree/item_filter.h"

#include <bit>

namespace tpgr {

void ItemFilter::intersect(std::span<const ItemId> items) {
  Array<std::uint64_t> kept(masks_.size());
  for (const ItemId item : items) {
    const auto [word, bit] = tree_->get_mask_bit(tree_->item_slot(item));
    kept[word] |= masks_[word] & bit;
  }
  masks_ = std::move(kept);
  update_counts();
}

void ItemFilter::exclude(std::span<const ItemId> items) {
  for (const ItemId item : items) {
    const auto [word, bit] = tree_->get_mask_bit(tree_->item_slot(item));
    masks_[word] &= ~bit;
  }
  update_counts();
}

void ItemFilter::update_counts() {
  tree_->propagate_masks(masks_);
  item_count_ = 0;
  size_t bucket_count = 0;
  for (NodeId node = tree_->first_leaf_bucket(); node < tree_->node_count(); ++node) {
    const size_t before = item_count_;
    for (const std::uint64_t word : masks_.slice(node * tree_->mask_word_count(), tree_->mask_word_count()))
      item_count_ += std::popcount(word);
    bucket_count += static_cast<size_t>(item_count_ > before);
  }
  items_per_bucket_ = bucket_count == 0 ? 1 : static_cast<float>(item_count_) / bucket_count;
}

}  // namespace tpgr

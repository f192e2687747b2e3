// The tree's recall against a full scan, and the tuning of its beam width.
#include <gmock/gmock.h>

#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/training/beam_tuning.h"
#include "models/two_stage/training/index_builder.h"

namespace tpgr::testing {
namespace {

/// Each user likes 12 items from each of two random groups. Within a group, low indices are more popular.
CsrMatrix make_grouped_users(size_t user_count, size_t group_count, size_t group_size, Random random) {
  CsrMatrix users{.column_count = group_count * group_size};
  for (size_t user = 0; user < user_count; ++user) {
    std::vector<SparseEntry> row;
    for (const size_t group : {random.uniform_index(group_count), random.uniform_index(group_count)}) {
      for (size_t count = 0; count < 12; ++count) {
        const size_t item = group * group_size + random.uniform_index(1 + random.uniform_index(group_size));
        row.push_back({static_cast<ItemId>(item), 1});
      }
    }
    std::ranges::sort(row, {}, &SparseEntry::index);
    row.erase(std::ranges::unique(row, {}, &SparseEntry::index).begin(), row.end());
    users.add_row(row);
  }
  return users;
}

/// 4,000 items.
const ItemIndex& get_grouped_index() {
  static const ItemIndex index =
      build_index(make_grouped_users(2000, 40, 100, Random(1)), {}, {}, {}, {}, Random(2));
  return index;
}

/// Returns the fraction of a full scan's top 10 that the beam finds, over held-out users.
double measure_recall(const ItemIndex& index, size_t beam_width) {
  constexpr size_t kListLength = 10;
  const CsrMatrix users = make_grouped_users(50, 40, 100, Random(3));
  const Eligibility all_items(index.tree);
  size_t hit_count = 0;
  for (size_t user = 0; user < users.row_count(); ++user) {
    KalmanEncoder encoder(index);
    for (const SparseEntry entry : users.row(user)) {
      EncoderInput input{index.get_item_row(entry.index), entry.reward};
      encoder.update(input);
    }
    const TreeQuery query(index, encoder);
    const float mean_weight = query.state()[index.factors.dimensions()] / index.mean_reward_scale;
    std::vector<ScoredSlot> exact;
    for (ItemId item = 0; item < index.tree.item_count(); ++item) {
      const size_t row = index.get_item_row(item);
      const float product = kernels::dot(ChannelVectors(index.factors, row).reward(), query.state().data());
      exact.push_back({index.tree.item_slot(item), product + mean_weight * index.factors.mean_rewards[row]});
    }
    sort_top_k(exact, kListLength);
    std::vector<ScoredSlot> retrieved;
    beam_search(query, all_items, beam_width, kListLength, retrieved);
    for (const ScoredSlot leaf : exact)
      hit_count += static_cast<size_t>(std::ranges::contains(retrieved, leaf.slot, &ScoredSlot::slot));
  }
  return static_cast<double>(hit_count) / (users.row_count() * kListLength);
}

/// Makes the beam prefer the worst nodes.
ItemIndex negate_node_policies(ItemIndex index) {
  for (float& weight : index.node_policies.parameters.values()) weight = -weight;
  return index;
}

TEST(TreeRetrieval, ANarrowBeamRecallsTheTopItemsOfAFullScan) {
  const ItemIndex& index = get_grouped_index();
  const size_t bucket_count = index.tree.node_count() - index.tree.first_leaf_bucket();
  ASSERT_GT(bucket_count, 100);
  EXPECT_GT(measure_recall(index, 4), 0.8);
  EXPECT_GT(measure_recall(index, 12), 0.95);
  EXPECT_GT(measure_recall(index, bucket_count), 0.999);
  EXPECT_LT(measure_recall(negate_node_policies(index), 12), 0.2);
}

std::array<size_t, kPhaseCount> tune_from_width_6(ItemIndex index, CsrMatrix held_out_users) {
  TwoStagePolicy policy(std::move(index), RankingStage::make_untrained({}, Random(4)), {});
  policy.ranking_stage.beam_widths.fill(6);
  return tune_beam_widths(policy, {&policy.index, std::move(held_out_users)}, 4, false, Random(5));
}

TEST(BeamTuning, NarrowsOnlyTheHistoryBeamWhenEveryWidthGivesTheSameLists) {
  const CsrMatrix users = make_grouped_users(50, 4, 4, Random(1));
  EXPECT_THAT(tune_from_width_6(build_index(users, {}, {}, {}, {}, Random(2)), users),
              ::testing::ElementsAre(2, 6, 6, ::testing::_));
}

TEST(BeamTuning, StopsAtWidth24WhenNoNarrowerBeamSuffices) {
  ItemIndex index = negate_node_policies(get_grouped_index());
  index.neighbors = NeighborGraph::fit({.column_count = index.factors.rows()}, index.factors);
  const auto widths = tune_from_width_6(std::move(index), make_grouped_users(50, 40, 100, Random(3)));
  EXPECT_EQ(widths[kHistoryPhase], 24);
}

}  // namespace
}  // namespace tpgr::testing

// The two-stage model's components, each against a dense reference calculation.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <numeric>

#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/encoders/neighbor_scores.h"
#include "models/two_stage/ranking/losses.h"
#include "models/two_stage/training/index_builder.h"
#include "models/two_stage/two_stage_policy.h"
#include "policy/exploration.h"
#include "support/reference.h"
#include "support/samples.h"
#include "tpgr/error.h"

namespace tpgr::testing {
namespace {

Eigen::VectorXd unpack_to_eigen(PackedVector packed) {
  Eigen::VectorXf values(2 * packed.size());
  unpack_vector(packed, values.data());
  return values.cast<double>();
}

Eigen::MatrixXd to_square_matrix(const DenseMatrix& matrix) {
  return Eigen::MatrixXf::Map(matrix.values().data(), matrix.rows(), matrix.cols()).cast<double>();
}

TwoStagePolicy make_untrained_policy(size_t item_count, Random random) {
  return {build_index(make_random_interactions(20, item_count, 0.2F, random), {}, {}, {}, {}, random),
          RankingStage::make_untrained({}, random),
          {}};
}

TEST(ItemFactors, ReproduceTheItemCovarianceAtFullRank) {
  const CsrMatrix users = make_random_interactions(30, 50, 0.5F, Random(1));
  const ItemFactors factors = ItemFactors::fit(users, kDefaultDimensions, Random(2));
  Eigen::MatrixXd centered = to_eigen(users);
  const Eigen::RowVectorXd means = centered.colwise().mean();
  centered.rowwise() -= means;
  const Eigen::MatrixXd covariance = to_square_matrix(factors.covariance);
  for (size_t item = 1; item < 50; ++item) {
    const Eigen::VectorXd projected =
        covariance.lazyProduct(unpack_to_eigen(factors.reward_vectors().row(item)));
    EXPECT_NEAR(factors.statistics[item].mean_reward, means[item], 1e-6);
    EXPECT_NEAR(unpack_to_eigen(factors.reward_vectors().row(0)).dot(projected),
                centered.col(0).dot(centered.col(item)) / 30, 2e-3);
  }
}

class UserPosteriorTest : public ::testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(Dimensions, UserPosteriorTest, ::testing::Values(16, 64, 80));

// With the observations' precision A and information vector b, the posterior covariance P and mean m satisfy
// (I + P0 A) P = P0 and (I + P0 A) m = P0 b.
TEST_P(UserPosteriorTest, MatchesTheBatchGaussianPosterior) {
  const size_t dimensions = GetParam();
  const ItemFactors factors =
      ItemFactors::fit(make_random_interactions(300, 120, 0.2F, Random(1)), dimensions, Random(2));
  UserPosterior posterior(factors);
  const Eigen::MatrixXd prior = to_square_matrix(posterior.covariance());
  Eigen::MatrixXd precision = Eigen::MatrixXd::Zero(dimensions, dimensions);
  Eigen::VectorXd information = Eigen::VectorXd::Zero(dimensions);
  const auto add_observation = [&](PackedVector packed, double deviation, double noise) {
    const Eigen::VectorXd vector = unpack_to_eigen(packed);
    precision += vector.lazyProduct(vector.transpose()) / noise;
    information += vector * deviation / noise;
  };
  Random random(3);
  for (size_t row = 0; row < 20; ++row) {
    const float interacted = row % 3 == 0 ? 0 : 1;
    const float reward = interacted * random.uniform_signed();
    posterior.update(row, {factors, row}, {reward, interacted});
    const ItemStatistics& item = factors.statistics[row];
    add_observation(factors.reward_vectors().row(row), reward - item.mean_reward, item.reward_noise);
    add_observation(factors.interaction_vectors().row(row), interacted - item.interaction_rate,
                    item.interaction_noise);
  }
  const Eigen::MatrixXd factor =
      Eigen::MatrixXd::Identity(dimensions, dimensions) + prior.lazyProduct(precision);
  const Eigen::VectorXd mean = Eigen::VectorXf::Map(posterior.mean().data(), dimensions).cast<double>();
  EXPECT_TRUE(factor.lazyProduct(to_square_matrix(posterior.covariance())).isApprox(prior, 1e-4));
  EXPECT_TRUE(factor.lazyProduct(mean).isApprox(prior.lazyProduct(information), 1e-4));
}

TEST(NeighborGraph, KeepsTheLargestWeightedCooccurrences) {
  const CsrMatrix users = make_random_interactions(200, 200, 0.3F, Random(1));
  ItemFactors factors = ItemFactors::fit(users, kDefaultDimensions, Random(2));
  const NeighborGraph neighbors = NeighborGraph::fit(users, factors);
  double mean_weight = 0;
  for (size_t user = 0; user < 200; ++user)
    mean_weight += std::pow(users.row(user).size(), 0.6) / users.entries.size();

  for (const ItemId item : {0, 199}) {
    std::vector<double> similarities(200);
    for (size_t user = 0; user < 200; ++user) {
      if (!std::ranges::contains(users.row(user), item, &SparseEntry::index)) continue;
      for (const SparseEntry other : users.row(user)) {
        similarities[other.index] += other.reward * std::pow(users.row(user).size(), -0.4) / mean_weight /
                                     std::sqrt(factors.statistics[item].user_count + 3) /
                                     std::pow(factors.statistics[other.index].user_count + 3, 0.25);
      }
    }
    similarities[item] = 0;
    ASSERT_EQ(neighbors.get_edges(item).size(), NeighborGraph::kMaxLearnedDegree);
    double min_similarity = HUGE_VAL;
    for (const NeighborEdge edge : neighbors.get_edges(item)) {
      EXPECT_NEAR(edge.similarity(), similarities[edge.target], 0.005 * similarities[edge.target]);
      min_similarity = std::min(min_similarity, std::exchange(similarities[edge.target], 0));
    }
    EXPECT_LE(std::ranges::max(similarities), min_similarity * 1.0001);
  }
}

NeighborGraph make_graph_without_edges(size_t row_count) {
  return NeighborGraph::from_rows(row_count, 1, [](std::uint32_t, std::vector<NeighborEdge>&) {});
}

TEST(RowMap, MatchesAnIndexMapBeforeAndAfterItBecomesAnArray) {
  for (const std::uint32_t row_count : {10, 3000, 1'000'000}) {
    Random random(row_count);
    RowMap rows(row_count);
    IndexMap expected;
    for (size_t step = 1; step <= 200; ++step) {
      std::vector<NeighborEdge> edges(random.uniform_index(20));
      std::vector<std::uint32_t> expected_indices;
      expected_indices.reserve(edges.size());
      for (NeighborEdge& edge : edges)
        expected_indices.push_back(expected.insert(edge.target = random.uniform_index(row_count)));
      ASSERT_THAT(rows.insert_targets(edges), ::testing::ElementsAreArray(expected_indices));
      ASSERT_TRUE(std::ranges::equal(rows.keys(), expected.keys()));
      const std::uint32_t row = random.uniform_index(row_count);
      ASSERT_EQ(rows.find(row), expected.find(row));
      if (step % 70 != 0) continue;
      rows.clear();
      expected.clear();
    }
  }
}

TEST(NeighborScores, SumByFeedbackTypeAndMaskTheHistory) {
  const std::vector<NeighborEdge> edges{{7, pack_pair(2, -1)}, {1, pack_pair(4, 0)}};
  const NeighborGraph graph = make_graph_without_edges(8);
  NeighborScores neighbor_scores(graph);
  neighbor_scores.add_neighbors({1, 1, 0.5F}, std::span(edges).first(1));
  neighbor_scores.add_neighbors({2, 1, 0.25F}, edges);
  neighbor_scores.add_neighbors({3, 0, 1}, edges);
  neighbor_scores.add_neighbors({4, std::nullopt, -2}, edges);
  const size_t index = neighbor_scores.rows().find(7);
  NeighborScores::Sums sums = neighbor_scores.sums(index);
  sums[NeighborScores::kRecentSimilarity] /= neighbor_scores.recency_scale();
  EXPECT_THAT(sums, ::testing::Pointwise(::testing::FloatNear(1e-5), {4.0, 2.0, 2.0, 2.0, -2.0, 0.25,
                                                                      2 * (1 + 0.85 + 0.85 * 0.85), 0.0}));
  EXPECT_THAT(select_top_k(neighbor_scores.retrieval_scores(), 5), ::testing::ElementsAre(index));
}

TEST(NeighborScores, PruningBoundsTheRowCountAndKeepsTheHighestScore) {
  const NeighborGraph graph = make_graph_without_edges(200'000);
  NeighborScores neighbor_scores(graph);
  for (std::uint32_t source_row = 0; source_row < 3000; ++source_row) {
    std::vector<NeighborEdge> edges{{199'999, pack_pair(1, 0)}};
    for (std::uint32_t other = 0; other < 63; ++other)
      edges.push_back({5000 + source_row * 63 + other, pack_pair(1, 0)});
    neighbor_scores.add_neighbors({source_row, 1}, edges);
    ASSERT_LE(neighbor_scores.rows().size(), NeighborScores::kMaxRowCount);
  }
  const NeighborScores::Sums& top_sums = neighbor_scores.sums(neighbor_scores.rows().find(199'999));
  EXPECT_EQ(top_sums[NeighborScores::kPositiveSimilarity], 3000);
  EXPECT_NEAR(top_sums[NeighborScores::kRecentSimilarity] / neighbor_scores.recency_scale(), 1 / 0.15, 1e-3);
}

TEST(Ranker, GradientOfEachLossMatchesFiniteDifferences) {
  constexpr size_t kRows = 5;
  constexpr size_t kInputSize = 24;
  Random random(1);
  Ranker ranker(kInputSize, random);
  for (float& value : ranker.parameters()) value = 0.2F * random.uniform_signed();
  const std::vector<float> inputs = make_random_values(kRows * kInputSize, random);
  const ConstMatrix matrix{inputs.data(), kRows, kInputSize};
  const std::vector<float> rewards{1, 0, -0.5, 0.5, 0};

  reference::Vector parameters = reference::as_doubles(ranker.parameters());
  const auto compute_logits = [&](double inverse_temperature) {
    reference::Vector values;
    for (size_t row = 0; row < kRows; ++row) {
      const reference::Vector x = reference::as_doubles(matrix.row(row));
      const double learned =
          reference::forward_mlp(std::array<size_t, 3>{x.size(), 32, 8}, parameters.data(), x)[0];
      values.push_back(inverse_temperature *
                       (learned + 0.6 * (x[kPredictedRewardColumn] + x[kPositiveSimilarityColumn])));
    }
    return values;
  };
  // Returns the sum over candidates of term(candidate, probability).
  const auto sum_terms = [&](double inverse_temperature, auto term) {
    const reference::Vector probabilities =
        reference::softmax(compute_logits(inverse_temperature), [](size_t) { return true; });
    double total = 0;
    for (size_t row = 0; row < kRows; ++row) total += term(row, probabilities[row]);
    return total;
  };
  const auto compute_reference_listwise_loss = [&](const std::vector<float>& targets) {
    return sum_terms(1,
                     [&](size_t row, double probability) { return -targets[row] * std::log(probability); });
  };
  const auto compute_reference_policy_loss = [&](const std::vector<float>& gains) {
    return sum_terms(Ranker::kInverseTemperature, [&](size_t row, double probability) {
      return -gains[row] * probability - (row == 3 ? 0.7 * std::log(probability) : 0);
    });
  };
  const auto check_loss = [&](auto compute_loss, auto compute_expected) {
    std::vector<float> scores(kPad, kernels::kMaskedLogit);
    std::vector<float> gradient(parameters.size());
    Ranker::Activations activations;
    ranker.forward(matrix, scores, activations);
    std::vector<float> inference_scores(kPad, kernels::kMaskedLogit);
    ranker.compute_scores(matrix, inference_scores);
    EXPECT_THAT(inference_scores, ::testing::Pointwise(::testing::FloatNear(1e-5), scores));
    EXPECT_NEAR(compute_loss(scores), compute_expected(), 1e-4);
    // Another forward pass on this thread must not affect the gradient.
    std::vector<float> other_scores(kPad);
    Ranker::Activations other_activations;
    ranker.forward(matrix.slice(1, 2), other_scores, other_activations);
    ranker.backward(activations, scores, gradient);
    reference::expect_gradient(gradient, parameters, compute_expected);
  };
  check_loss([&](auto& scores) { return compute_listwise_loss(scores, rewards); },
             [&] { return compute_reference_listwise_loss(rewards); });
  check_loss([&](auto& scores) { return compute_policy_loss(scores, rewards, 3, 0.7F); },
             [&] { return compute_reference_policy_loss(rewards); });

  // The user would leave after candidates 1 and 3, so those have no listwise target.
  const std::vector<size_t> remaining_misses{2, 0, 1, 0, 1};
  const std::vector<float> churn_costs{3, 1.5, 0.25};
  check_loss(
      [&](auto& scores) {
        return compute_churn_loss(scores, rewards, 3, 0.7F, remaining_misses, churn_costs);
      },
      [&] {
        return 0.3 * compute_reference_listwise_loss({1.3, 0, -0.5, 0, 0}) +
               compute_reference_policy_loss({0.75, -3, -2, -2.5, -1.5});
      });
}

RC_GTEST_PROP(TwoStageSession, ListsAreFullAndNeverRepeatAnItem, (std::uint64_t seed)) {
  static const TwoStagePolicy policy = make_untrained_policy(1000, Random(1));
  Random random(seed);
  std::vector<ItemId> order(1000);
  std::ranges::iota(order, 0);
  random.shuffle(order);
  const size_t seen =
      random.uniform_index(4) == 0 ? 990 + random.uniform_index(11) : random.uniform_index(50);
  const size_t k = 1 + random.uniform_index(random.uniform_index(4) == 0 ? 1100 : 20);

  const auto session = policy.start_session();
  std::vector<bool> is_used(1000);
  for (const ItemId item : std::span(order).first(seen)) {
    session->observe({item, random.uniform_index(2) == 0 ? Reward() : random.uniform_signed()});
    is_used[item] = true;
  }
  const std::vector<SampledItem> list =
      sample_slate(*session, session->unseen_items(), k, random.uniform_index(2), random);
  RC_ASSERT(list.size() == std::min(k, 1000 - seen));
  for (const SampledItem& sampled : list) {
    RC_ASSERT(!is_used[sampled.scored.item] && std::isfinite(sampled.scored.score) &&
              sampled.probability > 0);
    is_used[sampled.scored.item] = true;
  }
}

TEST(TwoStageSession, LeavesTheHistoryPhaseOnlyAfterManyIgnoredItems) {
  const TwoStagePolicy policy = make_untrained_policy(1000, Random(1));
  TwoStageSession session(policy);
  session.observe({0, std::nullopt});
  EXPECT_EQ(session.get_phase(1), kColdStartPhase);
  for (ItemId item = 1; item < 30; ++item) session.observe({item, 1});
  EXPECT_EQ(session.get_phase(1), kHistoryPhase);
  for (ItemId item = 30; item < 60; ++item) session.observe({item, std::nullopt});
  EXPECT_EQ(session.get_phase(1), kWarmPhase);
}

TEST(Exploration, SamplesEveryEligibleItemWithItsReportedProbability) {
  constexpr size_t kItems = 60;
  const TwoStagePolicy policy = make_untrained_policy(kItems, Random(2));
  const auto session = policy.start_session();
  session->observe({5, 1});
  std::vector<ScoredItem> best;
  session->select_items(2, best);

  // The first position, and the second given that the best item came first.
  struct PositionCounts {
    double draws = 0;
    std::map<ItemId, std::pair<double, double>> count_and_probability;
  };
  std::array<PositionCounts, 2> positions;
  Random random(3);
  for (int draw = 0; draw < 60'000; ++draw) {
    const std::vector<SampledItem> list = sample_slate(*session, session->unseen_items(), 2, 0.7, random);
    for (size_t rank = 0; rank < (list[0].scored.item == best[0].item ? 2U : 1U); ++rank) {
      auto& [count, probability] = positions[rank].count_and_probability[list[rank].scored.item];
      ++positions[rank].draws;
      ++count;
      probability = list[rank].probability;
    }
  }
  for (size_t remaining = kItems - 1; const PositionCounts& position : positions) {
    EXPECT_EQ(position.count_and_probability.size(), remaining--);
    double total = 0;
    for (const auto& [item, counts] : position.count_and_probability) {
      EXPECT_NEAR(counts.first, position.draws * counts.second,
                  4.5 * std::sqrt(position.draws * counts.second));
      total += counts.second;
    }
    EXPECT_NEAR(total, 1, 1e-5);
  }
}

TEST(Exploration, RejectsASlateThatWouldTakeQuadraticTime) {
  const PaperPolicy policy = make_random_paper_policy(10, 1, Random(1));
  const auto session = policy.start_session();
  EXPECT_THROW(SlateSampler(*session, session->unseen_items(), SlateSampler::kMaxSlateSize + 1, 0.5),
               InputError);
}

}  // namespace
}  // namespace tpgr::testing

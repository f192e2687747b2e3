// The components of the sequence model, against independent calculations.
#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "models/two_stage/sequence/sru_encoder.h"
#include "models/two_stage/sequence/transition_graph.h"
#include "models/two_stage/sequence_training/log_tests.h"
#include "models/two_stage/sequence_training/sequence_nodes.h"
#include "models/two_stage/training/index_builder.h"
#include "nn/sparse_adagrad.h"
#include "support/samples.h"

namespace tpgr::testing {
namespace {

constexpr size_t kNetworkWidth = SequenceNetwork::kWidth;

/// Three sequences of 3, 1 and 4 events in one batch.
class SequenceBatch : public ::testing::Test {
 protected:
  static constexpr size_t kRowCount = 8;

  SequenceBatch() {
    for (float& parameter : network.parameters()) parameter += 0.05F * random.uniform_signed();
    for (size_t row = 0; row < kRowCount; ++row)
      contexts.push_back(SequenceNetwork::Context::make(row % 3 * 100.0, row % 2 == 0 ? 1.0F : -1.0F));
  }

  SequenceNetwork::Batch get_batch() {
    return {{inputs.data(), kRowCount, kNetworkWidth},
            contexts,
            is_start,
            {masks.data(), kRowCount, kNetworkWidth}};
  }

  ConstMatrix run_forward() {
    std::ranges::copy(embeddings, inputs.begin());
    return network.forward(get_batch(), activations);
  }

  Random random{1};
  SequenceNetwork network{Random(2)};
  std::vector<float> embeddings = make_random_values(kRowCount * kNetworkWidth, random);
  std::vector<float> inputs = embeddings;
  std::vector<float> masks = std::vector<float>(embeddings.size(), 1);
  std::vector<SequenceNetwork::Context> contexts;
  std::vector<std::uint8_t> is_start{1, 0, 0, 1, 1, 0, 0, 0};
  SequenceNetwork::Activations activations;
};

TEST_F(SequenceBatch, IncrementalUpdatesMatchTheForwardPass) {
  const ConstMatrix expected = run_forward();
  SequenceNetwork::State state;
  for (size_t row = 0; row < kRowCount; ++row) {
    if (is_start[row] != 0) state = {};
    SequenceNetwork::Vector embedding;
    std::copy_n(&embeddings[row * kNetworkWidth], kNetworkWidth, embedding.begin());
    network.update(state, embedding, contexts[row]);
    const SequenceNetwork::Vector output = network.compute_output(state);
    for (size_t i = 0; i < kNetworkWidth; ++i) ASSERT_NEAR(output[i], expected.row(row)[i], 1e-4) << row;
  }
}

TEST_F(SequenceBatch, BackwardPassMatchesFiniteDifferences) {
  for (float& mask : masks) mask = random.uniform() < 0.2F ? 0 : 1.25F;
  const std::vector<float> weights = make_random_values(embeddings.size(), random);
  std::vector<float> embedding_gradient = weights;
  std::vector<float> parameter_gradient(network.parameters().size());
  run_forward();
  network.backward(get_batch(), {embedding_gradient.data(), kRowCount, kNetworkWidth},
                   parameter_gradient.data(), activations);

  const auto compute_loss = [&] {
    return std::inner_product(weights.begin(), weights.end(), run_forward().data, 0.0);
  };
  // A single difference may cross a ReLU's kink, so the error is the L2 norm over every `stride`th value.
  const auto compute_relative_error = [&](std::span<float> values, std::span<const float> gradient,
                                          size_t stride) {
    constexpr float kStep = 1e-3F;
    double squared_error = 0;
    double squared_norm = 0;
    for (size_t i = 0; i < values.size(); i += stride) {
      const float original = std::exchange(values[i], values[i] + kStep);
      const double upper_loss = compute_loss();
      values[i] = original - kStep;
      const double expected = (upper_loss - compute_loss()) / (2 * kStep);
      values[i] = original;
      squared_error += std::pow(gradient[i] - expected, 2);
      squared_norm += expected * expected;
    }
    return std::sqrt(squared_error / squared_norm);
  };
  EXPECT_LT(compute_relative_error(embeddings, embedding_gradient, 3), 0.02);
  EXPECT_LT(compute_relative_error(network.parameters(), parameter_gradient, 37), 0.02);
}

TEST(SparseAdagrad, UpdatesOnlyRowsWithAGradientAndDecaysAllRows) {
  constexpr float kLearningRate = 0.01F;
  constexpr size_t kStepCount = 20;
  for (const float weight_decay : {0.0F, 0.2F}) {
    DenseMatrix parameters(2, kPad);
    std::ranges::fill(parameters.values(), 1.0F);
    SparseAdagrad optimizer(parameters.view(), kLearningRate, weight_decay);
    double expected = 1;
    double squares = 1;
    for (size_t step = 0; step < kStepCount; ++step) {
      optimizer.begin_step(step, 1);
      expected *= 1 - kLearningRate * weight_decay;
      if (step % 3 != 0) continue;
      const float gradient = 1 + step / 4.0F;
      optimizer.update(0, std::vector<float>(kPad, gradient));
      squares += gradient * gradient;
      expected -= kLearningRate * gradient / std::sqrt(squares / (step + 1));
    }
    EXPECT_EQ(parameters.row(1)[0], 1);
    optimizer.apply_pending_decay();
    EXPECT_NEAR(parameters.row(0)[0], expected, 1e-3);
    EXPECT_NEAR(parameters.row(1)[0], std::pow(1 - kLearningRate * weight_decay, kStepCount), 2e-3);
  }
}

TEST(SessionClock, ReturnsFiniteTimesThatNeverDecrease) {
  const SequenceIndex index{.latest_time = 1000, .time_scale = 8};
  SessionClock clock(index);
  const auto expect_time = [](SessionTime time, double value, double gap_seconds) {
    EXPECT_DOUBLE_EQ(time.value, value);
    EXPECT_THAT(time.gap_seconds, ::testing::NanSensitiveDoubleEq(gap_seconds)) << "at " << value;
  };
  expect_time(clock.advance({.reward = 1, .time = 920}), -10, kNoTime);
  expect_time(clock.advance({.time = 936}), -8, 16);  // An impression does not restart the gap.
  expect_time(clock.advance({.reward = 1, .time = 960}), -5, 40);
  expect_time(clock.advance({.reward = 1, .time = 0}), -5, 0);
  expect_time(clock.get_request_time(kNoTime), 0, 40);
  expect_time(clock.advance({.reward = 1, .time = 1080}), 10, 120);
  expect_time(clock.get_request_time(kNoTime), 10, 0);
  expect_time(clock.advance({.reward = 1}), 10, kNoTime);
  EXPECT_TRUE(std::isfinite(static_cast<float>(clock.advance({.reward = 1, .time = 1e300}).value)));

  const SequenceIndex index_without_times;
  SessionClock clock_without_times(index_without_times);
  for (const double time : {5.0, 1e300, kNoTime})
    expect_time(clock_without_times.advance({.reward = 1, .time = time}), 0, kNoTime);
}

TEST(SessionClock, SimultaneousEventsHaveAGapOfExactlyZero) {
  const SequenceIndex index{.time_scale = 86'413};
  SessionClock clock(index);
  for (size_t seconds = 1; seconds < 1000; ++seconds) {
    const Event event{.reward = 1, .time = static_cast<double>(seconds)};
    clock.advance(event);
    ASSERT_EQ(clock.advance(event).gap_seconds, 0) << seconds;
  }
}

/// Returns `user_count` consecutive histories of `length` events, one second apart.
/// `make_entry` receives the index of the event in the log.
EventLog make_timed_events(size_t item_count, size_t user_count, size_t length,
                           const std::function<SparseEntry(size_t)>& make_entry) {
  EventLog events{.rows = {.column_count = item_count}};
  for (size_t index = 0; index < user_count * length; ++index) {
    events.rows.entries.push_back(make_entry(index));
    events.times.push_back(index);
    if ((index + 1) % length == 0) events.rows.starts.push_back(index + 1);
  }
  return events;
}

TEST(LogTests, DetectPlantedStructureAndNoneAfterShuffling) {
  constexpr size_t kItemCount = 200;
  constexpr size_t kUserCount = 200;
  constexpr size_t kLength = 10;
  Random random(3);
  EventLog ordered = make_timed_events(kItemCount, kUserCount, kLength, [](size_t index) {
    return SparseEntry{static_cast<ItemId>((index / kLength * 7 + index % kLength) % kItemCount), 1};
  });
  EXPECT_TRUE(has_order(ordered, random));
  EXPECT_FALSE(has_order({ordered.rows, {}}, random));
  EXPECT_FALSE(has_order({ordered.rows, Array<double>(ordered.event_count())}, random));
  EXPECT_FALSE(has_repeats(ordered));
  EXPECT_FALSE(has_impressions(ordered));
  for (size_t user = 0; user < kUserCount; ++user) random.shuffle(ordered.rows.row(user));
  EXPECT_FALSE(has_order(ordered, random));

  EventLog trending = make_timed_events(kItemCount, kUserCount, kLength, [&](size_t index) {
    return SparseEntry{static_cast<ItemId>(random.uniform_index(20) + (index < 1000 ? 0 : 20)), 1};
  });
  EXPECT_TRUE(has_trends(trending));
  EXPECT_TRUE(has_repeats(trending));
  random.shuffle(trending.rows.entries);
  EXPECT_FALSE(has_trends(trending));

  for (size_t index = 0; index < trending.event_count(); index += 50)
    trending.rows.entries[index].reward = NAN;
  EXPECT_FALSE(has_impressions(trending));
  for (size_t index = 0; index < trending.event_count(); index += 2)
    trending.rows.entries[index].reward = NAN;
  EXPECT_TRUE(has_impressions(trending));
}

TEST(LogTests, ALogIsConcentratedIfItsTopItemsHaveTwoThirdsOfThePositives) {
  // Item 0 has half of the events, and each of ten others a twentieth.
  const EventLog events = make_timed_events(11, 20, 10, [](size_t index) {
    return SparseEntry{static_cast<ItemId>(index % 2 == 0 ? 0 : 1 + index / 2 % 10), 1};
  });
  EXPECT_FALSE(is_concentrated(events, 4));
  EXPECT_TRUE(is_concentrated(events, 5));
  EXPECT_TRUE(is_concentrated(events, 100));
}

TEST(ItemActivity, CountsUsersRepeatsAndImpressions) {
  const std::vector<SparseEntry> entries{{0, 1}, {0, 1}, {1, 1}, {0, 1}, {0, 1}, {2, NAN}, {2, -1}, {3, 1}};
  ItemActivity activity{.counts = Array<ItemCounts>(4)};
  activity.add_events(make_timed_events(4, 2, 4, [&](size_t index) { return entries[index]; }));
  EXPECT_EQ(activity.counts[0].user_count, 2);
  EXPECT_EQ(activity.counts[0].repeat_count, 2);
  EXPECT_EQ(activity.counts[0].immediate_repeat_count, 1);
  EXPECT_GT(activity.counts[0].excess_positive_count, 0);
  EXPECT_EQ(activity.counts[2].user_count, 0);
  EXPECT_EQ(activity.counts[2].impression_count, 2);
  EXPECT_LT(activity.counts[2].excess_positive_count, 0);
  EXPECT_EQ(activity.totals[0].impression_count, 8);
  EXPECT_THAT(activity.trending_rows, ::testing::UnorderedElementsAre(0, 1, 3));

  const ItemActivity selected = activity.select_rows(std::vector<std::uint32_t>{kNone, 3});
  EXPECT_EQ(selected.totals[0].user_count, 1);
  EXPECT_THAT(selected.trending_rows, ::testing::ElementsAre(1));
}

TEST(ItemActivity, RecentUsersDecayPerLaterEventInOneLogOrSeveral) {
  constexpr size_t kEventCount = 300;
  const auto make_entry = [](size_t index) { return SparseEntry{static_cast<ItemId>(index / 100), 1}; };
  ItemActivity activity{.counts = Array<ItemCounts>(3), .base_half_life = 50};
  activity.add_events(make_timed_events(3, 200, 1, make_entry));
  activity.add_events(make_timed_events(3, 100, 1, [&](size_t index) { return make_entry(200 + index); }));
  for (size_t level = 0; level < ItemCounts::kHalfLifeCount; ++level) {
    std::array<double, 3> expected{};
    for (size_t index = 0; index < kEventCount; ++index)
      expected[index / 100] += std::exp2((index + 1.0 - kEventCount) / (50 * std::pow(4, level)));
    for (size_t item = 0; item < expected.size(); ++item)
      EXPECT_NEAR(activity.counts[item].recent_users[level], expected[item], 0.03 * expected[item]);
  }
  EXPECT_THAT(activity.trending_rows, ::testing::ElementsAre(2, 1, 0));
}

TEST(TransitionGraph, WeightsMatchABruteForceCount) {
  // The window covers a whole history, and the maximum degree covers the catalog.
  constexpr size_t kItemCount = 10;
  constexpr double kPriorCount = 5;
  Random random(4);
  const EventLog events = make_timed_events(kItemCount, 150, 6, [&](size_t) {
    return SparseEntry{static_cast<ItemId>(random.uniform_index(1 + random.uniform_index(kItemCount))),
                       std::array{1.0F, 1.0F, 0.5F, -1.0F, NAN}[random.uniform_index(5)]};
  });
  std::vector<double> counts(kItemCount, kPriorCount);
  std::map<std::pair<ItemId, ItemId>, std::array<double, kTransitionWeightCount>> sums;
  for (size_t user = 0; user < events.user_count(); ++user) {
    std::vector<ItemId> items;
    for (const auto [item, reward] : events.rows.row(user)) {
      if (reward > 0) items.push_back(item);
    }
    for (size_t first = 0; first < items.size(); ++first) {
      ++counts[items[first]];
      for (size_t second = first + 1; second < items.size(); ++second) {
        sums[{items[first], items[second]}][kSuccessorWeight] += second == first + 1 ? 1 : 0;
        sums[{items[first], items[second]}][kForwardWeight] += 1.0 / (second - first);
        sums[{items[second], items[first]}][kBackwardWeight] += 1.0 / (second - first);
      }
    }
  }
  const NeighborGraph graph = count_transitions(events);
  EXPECT_TRUE(graph.is_valid());
  EXPECT_EQ(graph.edge_count(), sums.size());
  for (ItemId source = 0; source < kItemCount; ++source) {
    for (const NeighborEdge edge : graph.get_edges(source)) {
      auto expected = sums.at({source, edge.target});
      expected[kCosineWeight] = (expected[kForwardWeight] + expected[kBackwardWeight]) *
                                std::sqrt(counts[source] / counts[edge.target]);
      for (size_t kind = 0; kind < kTransitionWeightCount; ++kind) {
        // The logarithmic code rounds by up to 5%.
        const double weight = expected[kind] / counts[source];
        EXPECT_NEAR(unpack_transition_weights(edge)[kind], weight, 0.06 * weight) << "kind " << kind;
      }
    }
  }
}

/// Runs one SequencePart on an index that has only its `sequence`.
class SequencePartRunner {
 public:
  /// `index` must outlive this.
  SequencePartRunner(SequencePart part, const ItemIndex& index)
      : part_(std::move(part)), index_(index), user_(make_user()) {}

  void reset() { user_.reset(); }
  void observe(std::uint32_t row, Reward reward, double time) {
    EncoderInput input{.row = row, .reward = reward, .time = {.value = time}};
    user_.update(input);
  }
  double get_feature(std::string_view name, std::uint32_t row, double time) const {
    std::vector<float> values(columns_.size());
    part_.extractor->extract_features(
        {.index = index_, .user = user_, .rows = {&row, 1}, .time = {.value = time}},
        {values.data(), 1, values.size()});
    return values.at(std::ranges::find(columns_, name, &FeatureColumn::name) - columns_.begin());
  }

 private:
  CompositeEncoder make_user() const {
    std::vector<std::unique_ptr<UserEncoder>> encoders;
    encoders.push_back(part_.make_encoder(index_));
    return CompositeEncoder(std::move(encoders));
  }

  SequencePart part_;
  std::vector<FeatureColumn> columns_ = part_.extractor->list_columns();
  const ItemIndex& index_;
  CompositeEncoder user_;
};

TEST(TransitionFeatures, MatchDirectSumsAcrossCompactions) {
  // The long history overflows the scales. With the large catalog it also exceeds the limit on rows.
  for (const size_t item_count : {40, 6000}) {
    SCOPED_TRACE(item_count);
    ItemIndex index;
    index.sequence.activity.counts = Array<ItemCounts>(item_count);
    index.sequence.transitions =
        NeighborGraph::from_rows(item_count, 20, [&](std::uint32_t row, std::vector<NeighborEdge>& edges) {
          Random random(row);
          // Row 0 has no edges.
          for (std::uint32_t offset = 1; row > 0 && offset <= 20; ++offset)
            edges.push_back({static_cast<std::uint32_t>((row + offset) % item_count),
                             static_cast<std::uint32_t>(random.next() & 0x0f0f0f0f) | 0x60606060});
        });
    SequencePartRunner runner(make_transitions_part(), index);
    const auto measure_decay = [&](std::string_view name) {
      runner.reset();
      runner.observe(1, 1, 0);
      const double initial = runner.get_feature(name, 2, 0);
      runner.observe(0, 1, 1);
      return runner.get_feature(name, 2, 1) / initial;
    };
    const double fast_decay = measure_decay("fast_forward");
    const double slow_decay = measure_decay("slow_backward");
    const double time_decay = measure_decay("cosine_by_time");
    ASSERT_LT(fast_decay, slow_decay);
    ASSERT_LT(std::max(slow_decay, time_decay), 1);

    struct DirectSums {
      double latest = 0, fast = 0, slow = 0, by_time = 0;
    };
    Random random(5);
    std::vector<std::uint32_t> history;
    runner.reset();
    for (size_t step = 0; step < 500; ++step) {
      history.push_back(1 + random.uniform_index(item_count - 1));
      runner.observe(history.back(), 1, step / 2.0);
      runner.observe(1, step % 2 == 0 ? Reward() : -1, step / 2.0);  // Only positive events count.
      const std::uint32_t target =
          (history[step - random.uniform_index(std::min<size_t>(step + 1, 4))] + 1) % item_count;
      DirectSums expected;
      for (size_t age = 0; age <= step; ++age) {
        const std::uint32_t source = history[step - age];
        const size_t edge_index = (target + item_count - source - 1) % item_count;
        if (edge_index >= 20) continue;
        const TransitionWeights weights =
            unpack_transition_weights(index.sequence.transitions.get_edges(source)[edge_index]);
        if (age == 0) expected.latest = weights[kSuccessorWeight];
        expected.fast += weights[kForwardWeight] * std::pow(fast_decay, age);
        expected.slow += weights[kBackwardWeight] * std::pow(slow_decay, age);
        expected.by_time += weights[kCosineWeight] * std::pow(time_decay, 1 + age / 2.0);
      }
      // Compaction drops the rows with the smallest sums, which only the large catalog has too many of.
      const double tolerance = item_count == 40 ? 1e-3 : 0.1;
      const double time = step / 2.0 + 1;
      ASSERT_NEAR(runner.get_feature("latest_successor", target, time), expected.latest, 1e-6) << step;
      ASSERT_NEAR(runner.get_feature("fast_forward", target, time), expected.fast, 1e-3) << step;
      ASSERT_NEAR(runner.get_feature("slow_backward", target, time), expected.slow, tolerance) << step;
      ASSERT_NEAR(runner.get_feature("cosine_by_time", target, time), expected.by_time, tolerance) << step;
    }
  }
}

TEST(RepeatFeatures, MatchDirectSums) {
  constexpr std::uint32_t kItemCount = 6;
  ItemIndex index;
  index.sequence.activity.counts = Array<ItemCounts>(kItemCount);
  SequencePartRunner runner(make_repeats_part(), index);
  runner.observe(0, 1, 0);
  runner.observe(1, 1, 1);
  const double step_decay = runner.get_feature("own_step_count", 0, 1);
  const double short_decay = runner.get_feature("own_short_count", 0, 1);
  const double long_decay = runner.get_feature("own_long_count", 0, 1);
  ASSERT_LT(short_decay, long_decay);
  ASSERT_LT(std::max(step_decay, long_decay), 1);

  runner.reset();
  Random random(6);
  std::vector<Event> positives;
  std::vector<double> skip_counts(kItemCount);
  double time = -20;
  for (size_t step = 0; step < 200; ++step) {
    const Event event{.item = static_cast<ItemId>(random.uniform_index(kItemCount - 1)),
                      .reward = random.uniform_index(2) == 0 ? Reward() : 1,
                      .time = time += 0.1 * random.uniform_index(3)};
    runner.observe(event.item, event.reward, event.time);
    skip_counts[event.item] = event.reward ? 0 : skip_counts[event.item] + 1;
    if (event.reward) positives.push_back(event);
  }
  time += 0.2;
  for (std::uint32_t row = 0; row < kItemCount; ++row) {
    std::map<std::string_view, double> expected{{"own_skip_count", skip_counts[row]},
                                                {"own_is_latest", positives.back().item == row ? 1 : 0}};
    for (size_t age = positives.size(); const Event& event : positives) {
      const double weight = event.item == row ? 1 : 0;
      expected["own_count"] += weight;
      expected["own_step_count"] += weight * std::pow(step_decay, --age);
      expected["own_short_count"] += weight * std::pow(short_decay, time - event.time);
      expected["own_long_count"] += weight * std::pow(long_decay, time - event.time);
    }
    for (const auto& [name, value] : expected)
      EXPECT_NEAR(runner.get_feature(name, row, time), value, 1e-3) << name << " of row " << row;
  }
}

TEST(SequenceNodes, PolicyGradientIsKeptOnlyIfValidationImproves) {
  constexpr ItemId kTargetCount = 16;
  constexpr size_t kStateCount = 640;
  Random random(7);
  ItemIndex index = build_untrained_index(1500, true, {}, {}, random);
  SequenceIndex& sequence = index.sequence;
  sequence.activity.counts = Array<ItemCounts>(index.factors.rows());
  sequence.network = SequenceNetwork(random);
  sequence.packed_embeddings.resize(sequence.rows() * kNetworkWidth / 2);
  // Each state is the embedding of its rewarded item, and all other embeddings are zero.
  const std::vector<float> vectors = make_random_values(kTargetCount * kNetworkWidth, random, 2);
  const auto get_vector = [&](size_t target) {
    return std::span(vectors).subspan(target * kNetworkWidth, kNetworkWidth);
  };
  for (ItemId target = 0; target < kTargetCount; ++target) {
    pack_vector(get_vector(target).data(),
                sequence.packed_embeddings.slice(index.get_item_row(90 * target) * kNetworkWidth / 2,
                                                 kNetworkWidth / 2));
  }
  initialize_sequence_nodes(index);
  std::ranges::fill(sequence.node_policies.parameters.values(), 0.0F);
  const auto reinforce_nodes = [&](float validation_reward) {
    NodeRewards data;
    for (size_t state = 0; state < kStateCount; ++state) {
      data.states.append(get_vector(state % kTargetCount));
      data.add_reward(index.tree.item_slot(90 * (state % kTargetCount)),
                      state < kStateCount * 4 / 5 ? 1 : validation_reward);
    }
    reinforce_sequence_nodes(index, data, {}, random);
  };
  const auto compute_expected_reward = [&] {
    double total = 0;
    for (ItemId target = 0; target < kTargetCount; ++target)
      total += compute_path_probability(SequenceQuery(index, get_vector(target)), Eligibility(index.tree),
                                        90 * target);
    return total;
  };
  const double initial_reward = compute_expected_reward();
  reinforce_nodes(-1);
  EXPECT_EQ(compute_expected_reward(), initial_reward);
  reinforce_nodes(1);
  EXPECT_GT(compute_expected_reward(), 1.2 * initial_reward);
}

}  // namespace
}  // namespace tpgr::testing

#include "models/two_stage/sequence/transition_graph.h"

#include <cmath>
#include <ranges>

#include "base/scratch.h"
#include "dataset/group_by_key.h"
#include "kernels/kernels.h"
#include "tree/search.h"

namespace tpgr {
namespace {

constexpr size_t kTransitionWindow = 10;
/// A large catalog gets fewer edges per item, which bounds the model's size.
constexpr size_t kTransitionBudget = 12'000'000;
constexpr size_t kMinTransitionDegree = 12;
constexpr float kTransitionPriorCount = 5;
/// Code c stands for 2^((c - kCodeOfOne) / kCodesPerOctave), and code 0 for zero.
constexpr float kCodesPerOctave = 7;
constexpr float kCodeOfOne = 120;

std::uint32_t pack_transition_weights(const TransitionWeights& weights) {
  std::uint32_t packed = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    if (weights[index] == 0) continue;
    const float code = kCodeOfOne + 0.5F + kCodesPerOctave * std::log2(weights[index]);
    packed |= static_cast<std::uint32_t>(std::clamp(code, 1.0F, 127.0F)) << 8 * index;
  }
  return packed;
}

class TransitionCounter {
 public:
  explicit TransitionCounter(const EventLog& events) : items_(1, kNone), damping_(events.item_count()) {
    for (size_t user = 0; user < events.user_count(); ++user) {
      for (const auto [item, reward] : events.rows.row(user)) {
        if (reward > 0) items_.push_back(item);
      }
      items_.push_back(kNone);
    }
    constexpr size_t kBlockSize = 1 << 18;
    positions_ = group_by_key<std::uint64_t>(
        events.item_count(), ceil_div(items_.size(), kBlockSize),
        [&](size_t block, const auto& emit) {
          for (size_t index = block * kBlockSize; index < std::min((block + 1) * kBlockSize, items_.size());
               ++index) {
            if (items_[index] != kNone) emit(items_[index], index);
          }
        },
        [](size_t) {});
    for (ItemId item = 0; item < damping_.size(); ++item)
      damping_[item] = 1 / std::sqrt(std::sqrt(get_positions(item).size() + kTransitionPriorCount));
    degree_ = std::clamp(kTransitionBudget / std::max<size_t>(damping_.size(), 1), kMinTransitionDegree,
                         NeighborGraph::kMaxLearnedDegree);
    // Distant pairs would hardly ever be among a few edges.
    window_ = std::min(kTransitionWindow, degree_ / 3);
  }

  size_t degree() const { return degree_; }

  void append_edges(ItemId source, std::vector<NeighborEdge>& edges) const {
    auto& [indices, targets, sums, scores] = get_thread_scratch<Scratch>();
    indices.resize(std::max(indices.size(), damping_.size()));
    targets.clear();
    sums.clear();
    for (const std::uint64_t position : get_positions(source) | std::views::take(64))
      __builtin_prefetch(&items_[position]);
    for (const std::uint64_t position : get_positions(source)) {
      for (const int direction : {1, -1}) {
        const ItemId* target = &items_[position] + direction;
        for (size_t distance = 1; distance <= window_ && *target != kNone; ++distance, target += direction) {
          std::uint32_t& index = indices[*target];
          if (index >= targets.size() || targets[index] != *target) {
            index = targets.size();
            targets.push_back(*target);
            sums.emplace_back();
          }
          sums[index][direction > 0 ? kForwardWeight : kBackwardWeight] += 1.0F / distance;
          sums[index][kSuccessorWeight] += static_cast<float>(direction > 0 && distance == 1);
        }
      }
    }
    scores.assign(pad_size(sums.size()), kernels::kMaskedLogit);
    for (size_t index = 0; index < sums.size(); ++index)
      scores[index] =
          (sums[index][kForwardWeight] + sums[index][kBackwardWeight] / 2) * damping_[targets[index]];

    const float source_scale = damping_[source] * damping_[source];
    for (const std::uint32_t index : select_top_k(scores, degree_)) {
      const ItemId target = targets[index];
      TransitionWeights weights = sums[index];
      for (float& weight : weights) weight *= source_scale * source_scale;
      weights[kCosineWeight] = (sums[index][kForwardWeight] + sums[index][kBackwardWeight]) * source_scale *
                               damping_[target] * damping_[target];
      edges.push_back({target, pack_transition_weights(weights)});
    }
  }

 private:
  struct Scratch {
    Array<std::uint32_t> indices;  // Per item, its index in `targets` if that points back to it.
    std::vector<ItemId> targets;
    std::vector<TransitionWeights> sums;
    std::vector<float> scores;
  };

  std::span<const std::uint64_t> get_positions(ItemId item) const {
    return positions_.values.slice(positions_.starts[item],
                                   positions_.starts[item + 1] - positions_.starts[item]);
  }

  Array<ItemId> items_;              // Every user's positive items, with kNone before and after each user.
  Groups<std::uint64_t> positions_;  // Per item, its indices in `items_`.
  Array<float> damping_;             // Per item, count^-0.25.
  size_t degree_ = 0;
  size_t window_ = 0;
};

}  // namespace

constexpr std::array<float, 128> kTransitionWeightValues = [] {
  constexpr double kRatio = 1.1040895136738123;  // 2^(1 / kCodesPerOctave).
  std::array<float, 128> values{};
  double value = 1;
  for (size_t code = kCodeOfOne; code < values.size(); ++code) value *= kRatio;
  for (size_t code = values.size(); --code > 0;) values[code] = static_cast<float>(value /= kRatio);
  return values;
}();

NeighborGraph count_transitions(const EventLog& events) {
  const TransitionCounter counter(events);
  return NeighborGraph::from_rows(
      events.item_count(), counter.degree(),
      [&](std::uint32_t item, std::vector<NeighborEdge>& edges) { counter.append_edges(item, edges); });
}

}  // namespace tpgr

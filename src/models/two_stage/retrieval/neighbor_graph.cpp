#include "models/two_stage/retrieval/neighbor_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/array_checks.h"
#include "base/parallel.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

constexpr size_t kRowsPerBlock = 128;
constexpr size_t kBlocksPerBatch = 512;
/// A longer history is subsampled, so that one crawler cannot make the work quadratic.
constexpr size_t kMaxPairsPerUser = 2048;
constexpr float kShrinkageCount = 3;
constexpr float kRidgeCount = 10;

class EdgeFinder {
 public:
  EdgeFinder(CsrMatrix users, const ItemFactors& factors)
      : factors_(factors), users_(std::move(users)), by_item_(users_.transpose()), damping_(factors.rows()) {
    // Normalizes by popularity^0.25 instead of the cosine's 0.5, which ranks better on sparse data.
    for (size_t row = 0; row < factors.rows(); ++row)
      damping_[row] = 1 / std::sqrt(std::sqrt(factors.statistics[row].user_count + kShrinkageCount));
    double weight = 0;
    for (size_t user = 0; user < users_.row_count(); ++user) {
      const float user_weight = compute_user_weight(users_.row(user).size());
      weight += user_weight * users_.row(user).size();
      for (SparseEntry& entry : users_.row(user)) entry.reward *= user_weight * damping_[entry.index];
    }
    mean_weight_ = weight / std::max<size_t>(users_.entries.size(), 1);
  }

  void append_edges(std::uint32_t row, std::vector<NeighborEdge>& edges) const {
    thread_local Scratch scratch;
    const std::span<const float> sums = sum_cooccurrences(row, scratch);
    std::array<std::uint32_t, NeighborGraph::kMaxLearnedDegree> best{};
    const size_t count = kernels::select_top_k(sums, NeighborGraph::kMaxLearnedDegree, best.data());

    std::array<std::uint32_t, NeighborGraph::kMaxLearnedDegree> targets{};
    for (size_t i = 0; i < count; ++i) targets[i] = scratch.touched[best[i]];
    std::array<float, NeighborGraph::kMaxLearnedDegree> explained{};
    kernels::dot_packed(factors_.reward_vectors(), {targets.data(), count},
                        ChannelVectors(factors_, row).interaction().data(), explained.data(), 1);

    const ItemStatistics& source = factors_.statistics[row];
    const float similarity_scale = 1 / (mean_weight_ * std::sqrt(source.user_count + kShrinkageCount));
    const float ridge = kRidgeCount * mean_weight_;
    for (size_t i = 0; i < count; ++i) {
      const float unexplained = sums[best[i]] / damping_[targets[i]] - explained[i];
      const float residual =
          unexplained / (source.weighted_user_count * (1 - source.explained_fraction) + ridge);
      edges.push_back({targets[i], pack_pair(sums[best[i]] * similarity_scale, residual)});
    }
  }

 private:
  struct Scratch {
    Array<float> totals;  // Per row; all zero between calls.
    std::vector<std::uint32_t> touched;
    std::vector<float> sums;
  };

  /// Returns one sum per row of `scratch.touched`, masked unless it is positive.
  std::span<const float> sum_cooccurrences(std::uint32_t row, Scratch& scratch) const {
    scratch.totals.resize(factors_.rows());
    float* const totals = scratch.totals.data();
    size_t count = 0;
    for (const SparseEntry user : by_item_.row(row)) __builtin_prefetch(users_.row(user.index).data());
    for (const SparseEntry user : by_item_.row(row)) {
      std::span<const SparseEntry> others = users_.row(user.index);
      if (others.size() > kMaxPairsPerUser)
        others =
            others.subspan(Random(row).uniform_index(others.size() - kMaxPairsPerUser + 1), kMaxPairsPerUser);
      if (scratch.touched.size() < count + others.size()) scratch.touched.resize(2 * (count + others.size()));
      std::uint32_t* const touched = scratch.touched.data();
      for (const SparseEntry other : others) {
        touched[count] = other.index;
        count += static_cast<size_t>(totals[other.index] == 0);
        totals[other.index] += other.reward;
      }
    }
    totals[row] = 0;
    scratch.sums.assign(pad_size(count), kernels::kMaskedLogit);
    for (size_t i = 0; i < count; ++i) {
      const float total = std::exchange(totals[scratch.touched[i]], 0.0F);
      scratch.sums[i] = total > 0 ? total : kernels::kMaskedLogit;
    }
    return scratch.sums;
  }

  const ItemFactors& factors_;
  CsrMatrix users_;  // Rewards are multiplied by the user's weight and the item's damping.
  CsrMatrix by_item_;
  Array<float> damping_;
  float mean_weight_ = 0;
};

}  // namespace

NeighborGraph NeighborGraph::from_rows(size_t row_count, size_t max_degree,
                                       const EdgeAppender& append_edges) {
  NeighborGraph result;
  result.starts_.resize(row_count + 1);
  // Reserved pages cost nothing until written, whereas reallocation would need two copies at once.
  result.edges_.reserve(row_count * max_degree);
  std::vector<std::vector<NeighborEdge>> blocks(kBlocksPerBatch);
  for (size_t first = 0; first < row_count; first += kRowsPerBlock * kBlocksPerBatch) {
    parallel_blocks(std::min(kRowsPerBlock * kBlocksPerBatch, row_count - first), kRowsPerBlock,
                    [&](size_t begin, size_t end) {
                      std::vector<NeighborEdge>& edges = blocks[begin / kRowsPerBlock];
                      for (size_t row = first + begin; row < first + end; ++row) {
                        const size_t previous_size = edges.size();
                        append_edges(row, edges);
                        result.starts_[row + 1] = edges.size() - previous_size;
                      }
                    });
    for (std::vector<NeighborEdge>& edges : blocks) {
      result.edges_.append(edges);
      edges.clear();
    }
  }
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  return result;
}

NeighborGraph NeighborGraph::fit(CsrMatrix users, const ItemFactors& factors) {
  const EdgeFinder finder(std::move(users), factors);
  return from_rows(
      factors.rows(), kMaxLearnedDegree,
      [&](std::uint32_t row, std::vector<NeighborEdge>& edges) { finder.append_edges(row, edges); });
}

NeighborGraph NeighborGraph::remap_rows(std::span<const std::uint32_t> old_to_new_row, size_t rows,
                                        std::span<const Link> links) const {
  std::vector<std::uint32_t> new_to_old_row(rows, kNone);
  for (size_t row = 0; row < old_to_new_row.size(); ++row) {
    if (old_to_new_row[row] != kNone) new_to_old_row[old_to_new_row[row]] = row;
  }
  std::vector<std::pair<std::uint32_t, NeighborEdge>> added;
  for (const Link link : links) {
    if (new_to_old_row[link.warm_row] == kNone) continue;
    std::vector<NeighborEdge> edges(std::from_range, get_edges(new_to_old_row[link.warm_row]));
    if (edges.empty()) continue;
    std::ranges::sort(edges, {}, &NeighborEdge::similarity);
    const std::uint32_t weights = edges[edges.size() / 2].weights;
    added.insert(added.end(),
                 {{link.warm_row, {link.cold_row, weights}}, {link.cold_row, {link.warm_row, weights}}});
  }
  std::ranges::stable_sort(added, {}, [](const auto& pair) { return pair.first; });

  NeighborGraph result;
  result.edges_.reserve(edges_.size() + added.size());
  auto next = added.begin();
  for (size_t row = 0; row < rows; ++row) {
    const std::uint32_t old_row = new_to_old_row[row];
    for (const NeighborEdge edge : old_row == kNone ? std::span<const NeighborEdge>() : get_edges(old_row)) {
      if (old_to_new_row[edge.target] != kNone)
        result.edges_.push_back({old_to_new_row[edge.target], edge.weights});
    }
    for (; next != added.end() && next->first == row; ++next) {
      if (result.edges_.size() - result.starts_.back() < kMaxDegree) result.edges_.push_back(next->second);
    }
    result.starts_.push_back(result.edges_.size());
  }
  return result;
}

bool NeighborGraph::is_valid() const {
  return are_valid_row_offsets(starts_, edges_.size(), kMaxDegree) &&
         all_satisfy(edges_, [count = static_cast<std::uint32_t>(rows())](NeighborEdge edge) {
           return std::max(edge.target, is_finite_pair(edge.weights) ? 0 : kNone) < count;
         });
}

}  // namespace tpgr

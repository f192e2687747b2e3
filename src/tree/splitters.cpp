#include "tree/splitters.h"

#include <Eigen/Core>
#include <cmath>

#include "base/parallel.h"
#include "base/scratch.h"
#include "embedding/count_sketch.h"
#include "embedding/kmeans.h"
#include "embedding/point_sets.h"

namespace tpgr {
namespace {

DenseMatrix gather_points(const PointSource& points, size_t width, std::span<const ItemId> group) {
  DenseMatrix rows(group.size(), width);
  for (size_t member = 0; member < group.size(); ++member) points(group[member], rows.row(member));
  return rows;
}

/// Runs power iteration on the group's centered Gram matrix, whose top eigenvector is the items' projections.
/// Centering the iterate is equivalent to centering the columns, and keeps them sparse.
/// `add_product(in, out)` adds the uncentered Gram matrix times `in` to `out`.
void order_by_principal_component(std::span<ItemId> group, Random random, const auto& add_product) {
  constexpr int kMaxPowerIterations = 100;
  constexpr double kTolerance = 1e-4;
  const auto standardize = [](Eigen::VectorXd& values) {
    values.array() -= values.mean();
    values.normalize();
  };

  Eigen::VectorXd projections(group.size());
  for (double& projection : projections) projection = random.uniform_signed();
  standardize(projections);
  for (int iteration = 0; iteration < kMaxPowerIterations; ++iteration) {
    Eigen::VectorXd next = Eigen::VectorXd::Zero(projections.size());
    add_product(projections.data(), next.data());
    standardize(next);
    projections.swap(next);
    if ((projections - next).norm() < kTolerance) break;
  }

  std::vector<std::pair<double, ItemId>> ranked;
  for (const ItemId item : group) ranked.emplace_back(projections[std::ssize(ranked)], item);
  std::ranges::sort(ranked);
  std::ranges::transform(ranked, group.begin(), &std::pair<double, ItemId>::second);
}

struct Bisector {
  static constexpr size_t kSampleSize = 256;
  static constexpr int kPowerIterations = 5;
  static constexpr int kTwoMeansIterations = 2;

  PointSource points;
  size_t width;

  /// Runs power iteration toward the first principal component, then 2-means steps, on a sample of `group`.
  std::vector<float> find_split_direction(std::span<const ItemId> group, Random random) const {
    thread_local Array<float> memory;
    const Matrix sample = get_scratch_matrix(memory, std::min(kSampleSize, group.size()), width);
    for (size_t row = 0; row < sample.rows; ++row) {
      points(group[sample.rows == group.size() ? row : random.uniform_index(group.size())], sample.row(row));
    }
    std::vector<float> total(width);
    kernels::add_rows(sample, total.data());
    for (size_t row = 0; row < sample.rows; ++row)
      kernels::add_scaled(total, -1.0F / sample.rows, sample.row(row).data());

    std::vector<float> axis(width);
    std::ranges::generate(axis, [&] { return random.uniform_signed(); });
    std::array<float, kSampleSize> weights{};
    for (int iteration = 0; iteration < kPowerIterations + kTwoMeansIterations; ++iteration) {
      const float scale = 1 / std::sqrt(kernels::dot(axis, axis.data()) + 1e-30F);
      for (size_t row = 0; row < sample.rows; ++row) {
        const float position = kernels::dot(axis, sample.row(row).data());
        weights[row] = iteration < kPowerIterations ? scale * position : std::copysign(1.0F, position);
      }
      kernels::affine({weights.data(), 1, sample.rows}, sample.data, nullptr, false, {axis.data(), 1, width});
    }
    return axis;
  }

  void split(std::span<ItemId> group, size_t part_count, Random random) const {
    if (part_count == 1) return;
    const std::vector<float> axis = find_split_direction(group, random.fork({0}));
    std::vector<std::pair<float, ItemId>> ranked(group.size());
    parallel_blocks(group.size(), 16384, [&](size_t begin, size_t end) {
      std::vector<float> point(width);
      for (size_t member = begin; member < end; ++member) {
        points(group[member], point);
        ranked[member] = {kernels::dot(axis, point.data()), group[member]};
      }
    });
    const size_t left_size = get_partition_start(group.size(), part_count, part_count / 2);
    // A stable partition, so that points are read from memory in ascending order.
    auto selection = ranked;
    std::ranges::nth_element(selection, selection.begin() + left_size);
    std::array cursors{group.begin(), group.begin() + left_size};
    for (const auto& member : ranked) *cursors[member < selection[left_size] ? 0 : 1]++ = member.second;

    split(group.first(left_size), part_count / 2, random.fork({1}));
    split(group.subspan(left_size), part_count - part_count / 2, random.fork({2}));
  }
};

void order_by_cluster(std::span<ItemId> group, const auto& points, size_t part_count, Random random) {
  std::vector<std::uint32_t> order =
      assign_round_robin(points, fit_kmeans(points.rows, part_count, random).centroids);
  for (std::uint32_t& member : order) member = group[member];
  std::ranges::copy(order, group.begin());
}

}  // namespace

Splitter make_pca_splitter(const CsrMatrix& by_item, Random random) {
  return [&by_item, random](std::span<ItemId> group, size_t, NodeId node) {
    thread_local std::vector<double> direction;  // Indexed by user; all zeros between uses.
    direction.resize(by_item.column_count);
    const auto for_each_entry = [&](auto callback) {
      for (size_t member = 0; const ItemId item : group) {
        for (const SparseEntry entry : by_item.row(item))
          callback(member, entry.reward, direction[entry.index]);
        ++member;
      }
    };
    order_by_principal_component(group, random.fork({node}), [&](const double* in, double* out) {
      for_each_entry([&](size_t member, double reward, double& user) { user += reward * in[member]; });
      for_each_entry([&](size_t member, double reward, double user) { out[member] += reward * user; });
      for_each_entry([](size_t, double, double& user) { user = 0; });
    });
  };
}

Splitter make_pca_splitter(PointSource points, size_t width, Random random) {
  return [points = std::move(points), width, random](std::span<ItemId> group, size_t, NodeId node) {
    const DenseMatrix rows = gather_points(points, width, group);
    order_by_principal_component(group, random.fork({node}), [&](const double* in, double* out) {
      std::vector<float> direction(width);
      for (size_t member = 0; member < group.size(); ++member)
        kernels::add_scaled(rows.row(member), static_cast<float>(in[member]), direction.data());
      for (size_t member = 0; member < group.size(); ++member)
        out[member] += kernels::dot(rows.row(member), direction.data());
    });
  };
}

Splitter make_bisecting_splitter(PointSource points, size_t width, Random random) {
  return [bisector = Bisector{std::move(points), width}, random](std::span<ItemId> group, size_t part_count,
                                                                 NodeId node) {
    bisector.split(group, part_count, random.fork({node}));
  };
}

template <class Points>
std::vector<std::uint32_t> assign_round_robin(const Points& points, const DenseMatrix& centroids,
                                              size_t cache_size) {
  using Candidate = std::pair<float, std::uint32_t>;  // A distance, up to a constant, and a point.
  const size_t part_count = centroids.rows();
  std::vector<float> squared_norms(points.size());
  for (size_t point = 0; point < points.size(); ++point) squared_norms[point] = points.squared_norm(point);
  std::vector<bool> is_assigned(points.size());

  // All distances would take points x centroids memory, so each centroid caches only its nearest unassigned
  // points, nearest last, and refills the list when it is exhausted.
  std::vector<std::vector<Candidate>> candidates(part_count);
  const auto refill = [&](size_t part) {
    std::vector<Candidate> unassigned;
    for (std::uint32_t point = 0; point < points.size(); ++point) {
      if (!is_assigned[point])
        unassigned.emplace_back(squared_norms[point] - 2 * points.dot(point, centroids.row(part).data()),
                                point);
    }
    const auto last = unassigned.begin() + std::min(unassigned.size(), ceil_div(cache_size, part_count));
    std::ranges::nth_element(unassigned, last);
    candidates[part].assign(unassigned.begin(), last);
    std::ranges::sort(candidates[part], std::greater());
  };
  parallel_for(part_count, refill);

  std::vector<std::uint32_t> order(points.size());
  for (size_t step = 0; step < order.size(); ++step) {
    const size_t part = step % part_count;
    std::vector<Candidate>& list = candidates[part];
    while (!list.empty() && is_assigned[list.back().second]) list.pop_back();
    if (list.empty()) refill(part);
    is_assigned[list.back().second] = true;
    order[get_partition_start(order.size(), part_count, part) + step / part_count] = list.back().second;
  }
  return order;
}

template std::vector<std::uint32_t> assign_round_robin(const DensePoints&, const DenseMatrix&, size_t);
template std::vector<std::uint32_t> assign_round_robin(const SparsePoints&, const DenseMatrix&, size_t);

Splitter make_kmeans_splitter(const CsrMatrix& by_item, Random random) {
  return [&by_item, random](std::span<ItemId> group, size_t part_count, NodeId node) {
    const CsrMatrix rows = compute_count_sketch(by_item, group);
    order_by_cluster(group, SparsePoints{rows}, part_count, random.fork({node}));
  };
}

Splitter make_kmeans_splitter(PointSource points, size_t width, Random random) {
  return
      [points = std::move(points), width, random](std::span<ItemId> group, size_t part_count, NodeId node) {
        const DenseMatrix rows = gather_points(points, width, group);
        order_by_cluster(group, DensePoints{rows.view()}, part_count, random.fork({node}));
      };
}

}  // namespace tpgr

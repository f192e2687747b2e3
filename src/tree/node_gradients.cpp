#include "tree/node_gradients.h"

#include <algorithm>
#include <ranges>

#include "base/index_map.h"
#include "base/parallel.h"
#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

constexpr size_t kMinShardSize = 384;
constexpr size_t kMaxShardsPerNode = 32;
constexpr size_t kBlockRows = 96;

}  // namespace

void NodeGradients::group_by_node(std::span<const Sample> samples) {
  IndexMap nodes;
  std::vector<size_t> cursors;
  for (const Sample sample : samples) {
    const size_t index = nodes.insert(sample.node);
    if (index == cursors.size()) cursors.push_back(0);
    ++cursors[index];
  }
  shards_.clear();
  first_shards_.assign(1, 0);
  for (size_t index = 0, begin = 0; index < nodes.size(); ++index) {
    const size_t count = std::exchange(cursors[index], begin);
    const size_t shard_count = std::clamp<size_t>(count / kMinShardSize, 1, kMaxShardsPerNode);
    for (size_t part = 0; part < shard_count; ++part) {
      shards_.push_back({nodes.keys()[index], begin + get_partition_start(count, shard_count, part),
                         begin + get_partition_start(count, shard_count, part + 1), 0});
    }
    first_shards_.push_back(shards_.size());
    begin += count;
  }
  order_.resize(samples.size());
  for (size_t sample = 0; sample < samples.size(); ++sample)
    order_[cursors[nodes.find(samples[sample].node)]++] = sample;
}

double NodeGradients::compute(const NodePolicies& policies, std::span<const Sample> samples,
                              const ConstMatrix& states, const Loss& loss, const Matrix& state_gradients,
                              const Sink& sink) {
  group_by_node(samples);
  const Mlp& shape = policies.shape;
  const Matrix gradients = get_scratch_matrix(gradients_, shards_.size(), shape.parameter_count());

  parallel_for(shards_.size(), [&](size_t index) {
    thread_local struct {
      Array<float> states, logits, state_gradients;
      Mlp::Scratch network;
    } scratch;
    Shard& shard = shards_[index];
    const float* parameters = policies.parameters.row(shard.node).data();
    std::ranges::fill(gradients.row(index), 0.0F);
    double shard_loss = 0;
    for (size_t first = shard.begin; first < shard.end; first += kBlockRows) {
      const std::span<const std::uint32_t> block(&order_[first], std::min(kBlockRows, shard.end - first));
      const Matrix x = get_scratch_matrix(scratch.states, block.size(), states.cols);
      const Matrix logits = get_scratch_matrix(scratch.logits, block.size(), shape.output_size());
      const Matrix dx =
          state_gradients.rows == 0 ? Matrix() : get_scratch_matrix(scratch.state_gradients, x.rows, x.cols);
      for (size_t row = 0; row < x.rows; ++row)
        std::ranges::copy(states.row(samples[block[row]].state_row), x.row(row).begin());
      shape.forward(parameters, x, logits, scratch.network);
      for (size_t row = 0; row < x.rows; ++row) shard_loss += loss(block[row], logits.row(row));
      shape.backward(parameters, x, logits, gradients.row(index).data(), dx, scratch.network);
      for (size_t row = 0; row < dx.rows; ++row)
        std::ranges::copy(dx.row(row), state_gradients.row(block[row]).begin());
    }
    shard.loss = shard_loss;
  });

  parallel_for(first_shards_.size() - 1, [&](size_t index) {
    const size_t first = first_shards_[index];
    kernels::add_rows(gradients.slice(first + 1, first_shards_[index + 1] - first - 1),
                      gradients.row(first).data());
    sink(shards_[first].node, gradients.row(first));
  });

  return std::ranges::fold_left(shards_ | std::views::transform(&Shard::loss), 0.0, std::plus());
}

}  // namespace tpgr

#include "models/two_stage/sequence/sequence_index.h"

#include <cmath>

#include "base/archive.h"

namespace tpgr {

size_t SequenceIndex::get_memory_bytes() const {
  return view_bytes(activity.counts).size() + view_bytes(packed_embeddings).size() +
         transitions.edge_count() * sizeof(NeighborEdge);
}

SequenceIndex SequenceIndex::select_rows(std::span<const std::uint32_t> source_rows) const {
  if (empty()) return {};
  SequenceIndex result{.activity = activity.select_rows(source_rows),
                       .network = network,
                       .node_policies = node_policies,
                       .latest_time = latest_time,
                       .latest_log_time = latest_log_time,
                       .time_scale = time_scale};
  const size_t word_count = has_encoder() ? embeddings().cols : 0;
  result.packed_embeddings.resize(source_rows.size() * word_count);
  std::vector<std::uint32_t> new_rows(rows(), kNone);
  for (size_t row = 0; row < source_rows.size(); ++row) {
    if (source_rows[row] == kNone) continue;
    new_rows[source_rows[row]] = row;
    std::ranges::copy(packed_embeddings.slice(source_rows[row] * word_count, word_count),
                      result.packed_embeddings.begin() + row * word_count);
  }
  if (has_transitions()) result.transitions = transitions.remap_rows(new_rows, source_rows.size(), {});
  return result;
}

bool SequenceIndex::is_valid() const {
  return !empty() && (!has_transitions() || transitions.rows() == rows()) &&
         packed_embeddings.size() == (has_encoder() ? rows() * embeddings().cols : 0) &&
         all_satisfy(packed_embeddings, [](std::uint32_t pair) { return is_finite_pair(pair); }) &&
         std::isfinite(latest_time + latest_log_time) && time_scale >= 0;
}

}  // namespace tpgr

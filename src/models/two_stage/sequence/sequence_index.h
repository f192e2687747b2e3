#pragma once

#include "models/two_stage/retrieval/neighbor_graph.h"
#include "models/two_stage/sequence/item_activity.h"
#include "nn/sequence_network.h"
#include "tree/node_policies.h"

namespace tpgr {

/// What the model has learned from the order, times and impressions of a log. Training gives it one row per
/// item, and ItemIndex one row per leaf slot. A member that the model does not use is empty.
struct SequenceIndex {
  ItemActivity activity;
  NeighborGraph transitions;  ///< See transition_graph.h.
  SequenceNetwork network;
  Array<std::uint32_t> packed_embeddings;  ///< In bfloat16. Zero for an item that the network has not seen.
  NodePolicies node_policies;              ///< On the network's output, for the nodes above the leaf buckets.
  double latest_time = 0;                  ///< Of the events that the model has learned from.
  double latest_log_time = 0;  ///< The same without live traffic, which a later log may still lag behind.
  /// The seconds that the latest tenth of the training events span: the unit in which interest fades. It is 0
  /// if they had no times.
  float time_scale = 0;

  bool empty() const { return activity.counts.empty(); }
  size_t rows() const { return activity.counts.size(); }
  bool has_transitions() const { return transitions.rows() > 0; }
  bool has_encoder() const { return !network.empty(); }
  PackedMatrix embeddings() const { return {packed_embeddings.data(), rows(), SequenceNetwork::kWidth / 2}; }
  bool has_embedding(size_t row) const {
    return (embeddings().row(row).front() | embeddings().row(row).back()) != 0;
  }
  size_t get_memory_bytes() const;
  void prefetch_row(size_t row) const {
    __builtin_prefetch(&activity.counts[row]);
    if (!has_encoder()) return;
    __builtin_prefetch(&embeddings().row(row).front());
    __builtin_prefetch(&embeddings().row(row).back());
  }

  void remove_encoder() {
    network = {};
    packed_embeddings = {};
    node_policies = {};
  }
  /// Row r of the result is row source_rows[r], or has no data for kNone.
  SequenceIndex select_rows(std::span<const std::uint32_t> source_rows) const;

  static void serialize(auto& self, auto& archive) {
    archive("activity", self.activity);
    archive("transitions", self.transitions);
    archive("network", self.network);
    archive("embeddings", self.packed_embeddings);
    if (self.has_encoder()) archive("nodes", self.node_policies);
    archive("latest_time", self.latest_time);
    archive("latest_log_time", self.latest_log_time);
    archive("time_scale", self.time_scale);
  }
  bool is_valid() const;
};

}  // namespace tpgr

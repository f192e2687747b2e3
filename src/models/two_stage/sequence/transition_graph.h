// Directed item-to-item edges: which items follow and precede each item in users' sequences.
#pragma once

#include <array>

#include "dataset/event_log.h"
#include "models/two_stage/retrieval/neighbor_graph.h"

namespace tpgr {

/// The weights of an edge. Within a window, a pair of events counts 1 / their distance.
enum TransitionWeight : std::uint8_t {
  kSuccessorWeight,  ///< The fraction of the source's events that the target directly follows.
  kForwardWeight,    ///< The same for the window after the source.
  kBackwardWeight,   ///< The same for the window before it.
  kCosineWeight,     ///< Both windows, normalized by the counts of both items.
  kTransitionWeightCount,
};
using TransitionWeights = std::array<float, kTransitionWeightCount>;

/// Returns the graph of the positive events, with one row per item.
NeighborGraph count_transitions(const EventLog& events);

/// Each weight is one byte of NeighborEdge::weights: a 7-bit logarithmic code.
extern const std::array<float, 128> kTransitionWeightValues;

inline TransitionWeights unpack_transition_weights(NeighborEdge edge) {
  TransitionWeights weights{};
  for (size_t index = 0; index < weights.size(); ++index)
    weights[index] = kTransitionWeightValues[edge.weights >> 8 * index & 127];
  return weights;
}

}  // namespace tpgr

#pragma once

#include <memory>
#include <vector>

#include "models/two_stage/retrieval/item_index.h"
#include "models/two_stage/session_phase.h"

namespace tpgr {

struct RetrievalContext {
  const ItemIndex& index;
  const CompositeEncoder& user;
  const Eligibility& eligible;
  bool is_unfiltered;  ///< Whether `eligible` is exactly the items outside the user's history.
  size_t k;            ///< The length of the requested list.
  SessionPhase phase;
  size_t beam_width;                   ///< For a list of the phase's default length.
  std::span<const Topic> item_topics;  ///< Empty unless the ranker has topic-recency features.
  size_t min_length = 1;               ///< A lower bound on `get_retrieval_length`.
  /// Whether to retrieve fewer candidates, which offsets the cost of a long history or of item content.
  bool is_narrow = false;

  /// Returns the list length to retrieve for. Node policies do not know which leaves a filter removed, so a
  /// selective filter retrieves as for a longer list. The top of a list then hardly depends on its length.
  size_t get_retrieval_length() const {
    const size_t length = std::max(k, min_length);
    return eligible.is_selective() ? std::max(length, std::min<size_t>(10 * k, 100)) : length;
  }
  /// The quotas of the sequence phase's sources: those that find most next items, and the others.
  size_t get_primary_quota() const { return get_retrieval_length() + kQuotaSpread / (is_narrow ? 2 : 1); }
  size_t get_secondary_quota() const {
    return std::max(get_retrieval_length(), kHistoryListLength) - kQuotaSpread;
  }

  static constexpr size_t kQuotaSpread = 15;
};

/// The first stage: selects the few dozen items that the ranker scores. A source is immutable and shared by
/// all threads. Implementations are registered in pipeline.cpp.
class CandidateSource {
 public:
  virtual ~CandidateSource() = default;
  /// Appends eligible leaf slots to those of earlier sources. The caller removes duplicates, and keeps the
  /// first score, which is 0 unless a feature reads it. Must not scan the catalog, and keeps its buffers in
  /// `get_thread_scratch`.
  virtual void retrieve_candidates(const RetrievalContext& context,
                                   std::vector<ScoredSlot>& candidates) const = 0;
};

/// Appends the leaves of up to `count` eligible `rows` with the highest `scores`, which are padded.
void append_best_rows(const RetrievalContext& context, std::span<const std::uint32_t> rows,
                      std::span<const float> scores, size_t count, std::vector<ScoredSlot>& candidates);

/// The items with the highest summed similarity to the user's positive items.
std::shared_ptr<const CandidateSource> make_item_knn_source();
/// Beam search over the tree. Guarantees min(k, eligible item count) candidates.
std::shared_ptr<const CandidateSource> make_tree_beam_source();

}  // namespace tpgr

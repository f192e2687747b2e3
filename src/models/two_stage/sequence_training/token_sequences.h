// The training data of the sequence encoder: users' interactions as tokens of a compact vocabulary.
#pragma once

#include <vector>

#include "models/two_stage/sequence_training/encoder_trainer.h"

namespace tpgr {

struct Token {
  std::uint32_t id;  ///< An index into TokenSequences::items().
  SequenceNetwork::Context context;
  bool is_positive;
};

class TokenSequences {
 public:
  /// Bounds the memory and time of training. The other parts serve the rarer items.
  static constexpr size_t kMaxVocabularySize = 1 << 17;

  /// Keeps each user's new events with some that precede them, and about as many other events.
  TokenSequences(const SequenceIndex& index, const EventLog& events, NewEvents new_events, Random random);

  /// The item of each token id.
  std::span<const ItemId> items() const { return items_; }
  /// Per token id, its events in the whole log.
  std::span<const float> counts() const { return counts_; }
  /// The number of steps in an epoch. A step is a token and the one that follows it.
  size_t step_count() const { return step_count_; }

  /// Puts the sequences in the order of `epoch`.
  void shuffle(size_t epoch);
  /// Calls `visit(input, target, is_start)` for `count` steps from `first`, wrapping around at the end.
  void visit_steps(size_t first, size_t count, const auto& visit) const {
    first %= step_count_;
    size_t index = std::ranges::upper_bound(step_ends_, first) - step_ends_.begin();
    size_t token = order_[index].end - 1 - (step_ends_[index] - first);
    for (size_t step = 0; step < count; ++step, ++token) {
      if (token + 1 == order_[index].end) token = order_[index = (index + 1) % order_.size()].begin;
      visit(tokens_[token], tokens_[token + 1], step == 0 || token == order_[index].begin);
    }
  }

 private:
  /// At least two tokens.
  struct Range {
    size_t begin;
    size_t end;
  };

  /// Returns the token id of each item, or kNone.
  std::vector<std::uint32_t> build_vocabulary(const EventLog& events);
  void append_sequence(const EventLog& events, Range entries, std::span<const std::uint32_t> ids,
                       bool has_gaps);

  Random random_;
  std::vector<ItemId> items_;
  std::vector<float> counts_;
  Array<Token> tokens_;
  std::vector<Range> sequences_;
  size_t step_count_ = 0;
  size_t epoch_ = SIZE_MAX;
  std::vector<Range> order_;       // `sequences_` in the order of `epoch_`.
  std::vector<size_t> step_ends_;  // The cumulative step counts of `order_`.
};

}  // namespace tpgr

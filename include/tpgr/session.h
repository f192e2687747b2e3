/// @file
/// An interactive session with one user.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/request.h"

namespace tpgr {

class UserState;

/// The options of one list.
struct ListOptions {
  const Filter* filter = nullptr;  ///< Null, or a filter of the same model.
  bool repeats = false;            ///< Whether items of the history are eligible.
  /// The probability, in [0, 1], of sampling each position instead of taking the best item. Sampling gives
  /// every eligible item a positive probability.
  double explore = 0;
  /// Ids to exclude from this list, at a cost independent of the catalog size. Unknown ids are skipped.
  std::span<const std::string> exclude;
  /// The time of the request, in Unix seconds. If empty, the request follows the latest data: the later of
  /// the model's training data and the session's latest event.
  std::optional<double> time;
  /// Null, or the context of this request alone. A value that training did not see counts as missing, and a
  /// key that it did not see is an InputError.
  const Context* context = nullptr;
};

/// One edge on the path from the root of the tree to an item.
struct PathStep {
  std::size_t child = 0;     ///< The index of the child on the path.
  std::size_t children = 0;  ///< The node's number of children.
  double probability = 0;    ///< The probability of that child under the node's policy, for this user.
};

/// An item of a session's history.
struct HistoryEntry {
  std::string_view item;        ///< Valid while the model or one of its sessions exists.
  std::optional<double> value;  ///< The merged feedback. Empty for an impression only.
};

/// A row of a session's event sequence.
struct SequenceEntry {
  std::string item;  ///< The item id.
  /// The merged feedback in an item's first row, and otherwise the row's own. Empty for an impression only.
  std::optional<double> value;
  std::optional<double> time;  ///< In Unix seconds.
  bool was_skipped =
      false;  ///< Whether this first row was only an impression, and its value is from a later row.
};

/// One user's state, created by Model::session. It is not thread-safe.
class Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Returns the best min(`k`, eligible) items, best first. It does not add them to the history.
  std::vector<Recommendation> recommend(std::size_t k, const ListOptions& list_options = {});
  /// Returns the list for `request`. If `request.history` is set, it first replaces this session's history.
  /// @param request Its `only` and `where` rules are compiled on each call, in O(catalog size) time.
  /// @param filter Null, or a compiled filter that items must also pass.
  /// @throws InputError for an invalid rating, time, rule, context key or exploration probability.
  std::vector<Recommendation> recommend(const Request& request, const Filter* filter = nullptr);

  /// Records feedback on `item`. `value` is on the scale of the training data, or empty for an impression
  /// only. `time` is in Unix seconds; if it is empty, the feedback follows the latest data.
  ///
  /// Repeated feedback on an item is merged: a rating replaces the earlier one, counts are summed, the event
  /// with the highest reward is kept, and an impression changes no value. After a change, the next call to
  /// `recommend` replays the history from that item. Repeats other than ratings also stay in the sequence.
  /// @throws InputError for an unknown item, an invalid value or a non-finite time.
  void feedback(std::string_view item, std::optional<double> value, std::optional<double> time = {});
  /// Returns each item once with its merged value, in order of first feedback.
  std::vector<HistoryEntry> get_history() const;
  /// Returns the whole history, with repeats and times.
  std::vector<SequenceEntry> get_sequence() const;
  /// Replaces the history by a result of `get_sequence`, without merging it again. Throws as `feedback` does.
  void restore_sequence(std::span<const SequenceEntry> sequence);

  /// Clears the history. This is faster than creating a session.
  void reset();
  /// Returns the path from the root of the tree to `item`, at the time of the latest list. Throws InputError
  /// for an unknown item.
  std::vector<PathStep> path(std::string_view item) const;

  /// The random state of exploration. Sessions with equal states and histories sample the same lists.
  struct Draws {
    std::optional<std::uint64_t> seed;  ///< Empty until the first sampled list, unless it was given.
    std::uint64_t lists = 0;            ///< The number of lists sampled.
  };
  /// Returns the random state.
  Draws draws() const { return draws_; }
  /// Restores the result of `draws`.
  void resume(Draws draws) { draws_ = draws; }

  /// Internal.
  UserState& get_state() const { return *state_; }

 private:
  friend class Model;
  Session(std::shared_ptr<const ModelState> model, std::optional<std::uint64_t> seed);

  std::shared_ptr<const ModelState> model_;
  std::unique_ptr<UserState> state_;
  Draws draws_;
};

}  // namespace tpgr

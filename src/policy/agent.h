#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/types.h"

namespace tpgr {

struct ScoredItem {
  ItemId item;
  float score;
};

/// One user's session with any recommendation method, as the simulator sees it.
class Agent {
 public:
  virtual ~Agent() = default;
  /// Starts the session of a new user.
  virtual void reset() = 0;
  virtual void observe(const Event& event) = 0;
  /// Sets `best` to the top `k` unobserved items in descending order of score, or to all if fewer remain.
  virtual void select_items(size_t k, std::vector<ScoredItem>& best) = 0;
  /// Like `select_items`, but observed items are eligible, unless the method cannot score them.
  virtual void select_items_with_repeats(size_t k, std::vector<ScoredItem>& best) { select_items(k, best); }
  /// Sets the time of the following requests, until `reset`.
  virtual void set_request_time(double /*time*/) {}
};

using AgentFactory = std::function<std::unique_ptr<Agent>()>;

}  // namespace tpgr

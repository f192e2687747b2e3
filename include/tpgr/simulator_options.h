/// @file
/// The options of the user simulator.
#pragma once

#include <cstdint>
#include <string>

#include "tpgr/option.h"

namespace tpgr {

/// The behavior of simulated users. Each replays the feedback that one user gave in the log.
struct SimulatorOptions {
  std::string kind = "paper";  ///< "paper" for episodes of fixed length, or "tiring" for users who can leave.
  std::int64_t steps = 0;      ///< The maximum episode length. 0 means 32, or 100 if tiring.
  std::int64_t page = 1;       ///< The slate size during evaluation.
  std::int64_t topics = 20;    ///< Tiring: the number of item topics.
  std::int64_t topic_window = 5;  ///< Tiring: the number of recent items that `topic_limit` applies to.
  std::int64_t topic_limit = 3;   ///< Tiring: the user leaves when this many recent items share a topic.
  std::int64_t patience = 8;  ///< Tiring: the user leaves after this many consecutive items without a like.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{.name = "simulator",
                 .help = "User simulator; paper: episodes of fixed length, tiring: users can leave",
                 .choices = "paper|tiring"},
          self.kind);
    visit(Option{"steps", "Maximum episode length; 0: 32, or 100 if tiring", 0, 1000}, self.steps);
    visit(Option{"page", "Slate size during evaluation: items shown before any feedback", 1, 1000},
          self.page);
    visit(Option{"topics", "Tiring: number of item topics", 1, 1000}, self.topics);
    visit(Option{"topic-window", "Tiring: number of recent items that the topic limit applies to", 1, 1000},
          self.topic_window);
    visit(Option{"topic-limit", "Tiring: the user leaves when this many recent items share a topic", 2, 1000},
          self.topic_limit);
    visit(Option{"patience", "Tiring: the user leaves after this many consecutive items without a like", 1,
                 1000},
          self.patience);
  }
};

}  // namespace tpgr

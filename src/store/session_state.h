#pragma once

#include "store/hidden_items.h"
#include "store/keyed_rows.h"
#include "store/record.h"

namespace tpgr {

/// The result of applying one stream's records in order. It does not depend on the model.
struct SessionState {
  struct Decision {
    std::string id;
    std::vector<std::string> items;
    std::vector<ItemFeedback> feedback;  ///< In order of arrival.
  };
  struct KeyedFeedback {
    std::string decision_id;
    ItemFeedback feedback;

    bool operator==(const KeyedFeedback&) const = default;
  };

  /// Every impression, feedback and event in order, by default with its record's time. Repeats are not
  /// merged, since the model defines how.
  std::vector<ItemFeedback> history;
  KeyedRows<Decision, &Decision::id> decisions;
  std::unordered_map<std::string, ItemFeedback> events;
  std::unordered_map<std::string, KeyedFeedback> feedback_by_key;
  HiddenItems hidden;  ///< Set only for the control stream.

  void apply_record(Record record) {
    switch (record.kind) {
      case Record::kDecision:
        if (!record.is_stateless) {
          for (const std::string& item : record.items) history.push_back({.item = item, .time = record.time});
        }
        decisions.add({std::move(record.id), std::move(record.items)});
        break;
      case Record::kFeedback:
        history.push_back({record.feedback.item, record.feedback.rating, true, record.time});
        if (!record.idempotency_key.empty())
          feedback_by_key[record.idempotency_key] = {record.id, record.feedback};
        // Retention may already have deleted the decision.
        if (Decision* decision = decisions.find(record.id))
          decision->feedback.push_back(std::move(record.feedback));
        break;
      case Record::kEvent:
        history.push_back(record.feedback);
        if (!record.feedback.time) history.back().time = record.time;
        events[record.id] = std::move(record.feedback);
        break;
      case Record::kHide:
      case Record::kUnhide:
        hidden.apply_change({std::move(record.feedback.item), record.kind == Record::kUnhide});
        break;
    }
  }
};

}  // namespace tpgr

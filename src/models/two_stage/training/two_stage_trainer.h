#pragma once

#include <memory>

#include "evaluation/trainer.h"
#include "models/two_stage/content/cold_items.h"
#include "models/two_stage/two_stage_policy.h"

namespace tpgr {

class TwoStageTrainer : public Trainer {
 public:
  virtual std::shared_ptr<const TwoStagePolicy> get_two_stage_policy() const = 0;
  /// The items from which the policy's cold items got their factors.
  virtual std::span<const ContentNeighbor> get_content_neighbors() const = 0;
  std::shared_ptr<const Policy> policy() const final { return get_two_stage_policy(); }
};

/// `job.data` may have items and no users, which gives an untrained model for online learning.
std::unique_ptr<TwoStageTrainer> make_two_stage_trainer(const TrainingJob& job);

}  // namespace tpgr

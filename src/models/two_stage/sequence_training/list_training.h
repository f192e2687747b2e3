// Supervised training and validation of a ranker on stored lists.
#pragma once

#include "models/two_stage/sequence_training/encoder_trainer.h"
#include "models/two_stage/sequence_training/ranking_examples.h"

namespace tpgr {

/// Trains `ranker` from scratch on the lists that are not for validation. It reads the first
/// `columns.size()` features, except the unnamed ones.
StageResult train_on_lists(Ranker& ranker, std::span<const FeatureColumn> columns,
                           std::span<const LabeledList> lists, Random random, const StageRunner& run);

/// Weighted sums over the validation lists.
struct ListScores {
  double loss = 0;
  double dcg = 0;
};
ListScores validate_on_lists(const Ranker& ranker, std::span<const LabeledList> lists);

}  // namespace tpgr

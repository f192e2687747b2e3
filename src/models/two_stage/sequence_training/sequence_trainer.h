// Adds the sequence ranker to a trained model. It is trained as it is used: the index and the encoder learn
// from the events before a cutoff time, and the ranker from predicting the events after it. The rest of the
// model then catches up with those events.
#pragma once

#include "evaluation/trainer.h"
#include "models/two_stage/sequence_training/list_training.h"

namespace tpgr {

class SequenceTrainer {
 public:
  /// Tests which parts the log supports. `job` must outlive this.
  explicit SequenceTrainer(const TrainingJob& job);

  /// False if the log has no use for a sequence ranker. `fit` may also find that.
  bool is_enabled() const { return !parts_.empty(); }
  /// Whether the sequence ranker is all but certain to replace the history ranker.
  bool has_ample_examples() const { return has_ample_examples_; }
  /// An index of a large log takes most of the training time, so one can serve two purposes. If this returns
  /// a time, the policy that `fit` receives must have learned only from the events before it.
  std::optional<double> get_shared_cutoff() const;
  /// Replaces `policy` by one with a sequence ranker, if that does better on validation users. The ranker
  /// ignores `ignored_features`. `get_spare_seconds` returns the time that the time limit leaves.
  StageResult fit(std::shared_ptr<TwoStagePolicy>& policy, std::span<const std::string_view> ignored_features,
                  const std::function<double()>& get_spare_seconds);
  /// Returns the index of every user who is not held out, with one row per item. Empty unless `is_enabled`.
  SequenceIndex fit_all_users();

 private:
  void choose_parts();
  void plan_cutoffs();
  bool has_part(std::string_view name) const { return std::ranges::contains(parts_, name); }
  RankingStage add_sequence_parts(RankingStage stage) const;
  StageRunner make_runner(std::string name, double max_seconds) const;
  StageResult learn_until(size_t fold, const EventLog& past, const EventLog& visible_past,
                          double max_seconds);
  ItemIndex build_fold_index(size_t fold, const EventLog& past, const ItemIndex& base_index) const;
  StageResult fit_ranker(RankingStage& stage, std::span<const std::string_view> ignored_features,
                         std::span<const LabeledList> lists, double max_seconds);

  const TrainingJob& job_;
  Random random_;
  EventLog events_;  // Of the training and validation users.
  std::vector<std::string_view> parts_;
  bool has_ample_examples_ = false;
  bool has_repeats_ = false;
  bool has_impressions_ = false;
  double mean_basket_size_ = 1;
  std::vector<double> cutoffs_;  // Ascending. Each starts the labels of one fold.
  SequenceIndex index_;          // With one row per item.
};

}  // namespace tpgr

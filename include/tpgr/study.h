/// @file
/// The results of `compare` and their reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tpgr/compare_options.h"
#include "tpgr/evaluation.h"
#include "tpgr/tree_view.h"

namespace tpgr {

/// One metric of one method. Each user's value is averaged over the seeds.
struct Figure {
  std::string metric;                  ///< Such as "reward", "f1", "ndcg@20" or "new_hr@20".
  Estimate value;                      ///< The mean over the test users.
  std::optional<Estimate> difference;  ///< `value` minus the reference method's, paired by user.
  std::vector<double> by_seed;         ///< The mean for each seed.
  std::optional<double> seed_spread;   ///< The standard deviation of `by_seed`.
};

/// One point of a learning curve.
struct CurvePoint {
  std::uint64_t episodes = 0;  ///< The number of training episodes so far.
  double seconds = 0;          ///< The training time so far.
  double reward = 0;           ///< The mean reward on the validation users.
};

/// The results of one method for one value of alpha.
struct AlphaResult {
  double alpha = 0;                  ///< The weight of the streak term in the reward.
  std::vector<std::int64_t> seeds;   ///< The seeds that finished.
  std::vector<Figure> figures;       ///< The metrics, starting with the reward if there is one.
  double training_seconds = 0;       ///< The training time per seed.
  double decision_microseconds = 0;  ///< The time per recommendation step.
  std::vector<CurvePoint> curve;     ///< The learning curve of the first seed.
};

/// The search over one hyperparameter of a method.
struct Tuning {
  /// The result for one value.
  struct Try {
    double value = 0;                  ///< The hyperparameter's value.
    double score = 0;                  ///< The metric on the validation users.
    double training_seconds = 0;       ///< The training time.
    double decision_microseconds = 0;  ///< The time per recommendation step.
  };

  std::string setting;     ///< The hyperparameter's name.
  std::string metric;      ///< The name of the maximized metric.
  std::vector<Try> tries;  ///< Empty if the method has no hyperparameter to tune.
  double chosen = 0;       ///< The selected value.
};

/// The results of one method.
struct MethodResult {
  std::string name;                   ///< The method's name.
  std::string skipped;                ///< If not empty, why some or all results are missing.
  Tuning tuning;                      ///< The hyperparameter search.
  std::vector<AlphaResult> by_alpha;  ///< The results for each alpha.
};

/// The results of several methods on the same test users.
struct Standings {
  std::string reference;              ///< The method that differences are relative to.
  std::vector<MethodResult> methods;  ///< One entry per method.
};

/// The results of variants of the paper's model, for the first alpha.
struct Sweep {
  std::string name;            ///< "depth" or "tree".
  std::uint64_t episodes = 0;  ///< The training budget of each variant.
  Standings standings;         ///< One method per variant.
};

/// Statistics of the ratings in the log that follow a streak of one length.
struct StreakRow {
  int run = 0;  ///< Consecutive likes, or minus consecutive dislikes. The extremes include longer streaks.
  std::uint64_t ratings = 0;  ///< The number of such ratings.
  double mean_rating = 0;     ///< Their mean.
  double mean_of_users = 0;   ///< The overall mean rating of the same users, as a control.
};

/// The result of `compare`.
struct Study {
  CompareOptions options;              ///< The options, with every default resolved.
  std::string version;                 ///< The library version.
  std::string checksum;                ///< A hash of the log's rewards and their order.
  std::string test_checksum;           ///< The same for the test log. Empty if there is none.
  DataSummary data;                    ///< The summary of the log.
  std::uint64_t training_users = 0;    ///< Includes the validation users.
  std::uint64_t validation_users = 0;  ///< The number of users for tuning and early stopping.
  std::uint64_t test_users = 0;        ///< The number of users in the results.
  std::uint64_t steps = 0;             ///< The maximum episode length.
  Standings standings;                 ///< The main results.
  std::vector<Sweep> sweeps;           ///< The results of each sweep.
  std::vector<StreakRow> streaks;      ///< Empty unless the log has ratings and timestamps.
  std::string tree_method;             ///< The method that `tree` belongs to. Empty if no method has a tree.
  TreeView tree;                       ///< The top levels of that method's tree.
  bool interrupted = false;            ///< Whether the callbacks stopped the study.
  double seconds = 0;                  ///< The total running time.
  std::vector<std::string> notes;      ///< Warnings.
  /// Empty except for a next-item or date split. The figures are then NDCG, hit rate and mean reciprocal rank
  /// for each of these groups in turn, and the group's name is the prefix of theirs.
  std::vector<TargetGroup> target_groups;
};

/// Returns the results as text tables.
std::string render_text(const Study& study);
/// Returns the results as one JSON object.
std::string render_json(const Study& study);
/// Returns a self-contained HTML page. `title` is the name of the data set.
std::string render_html(const Study& study, std::string_view title);
/// Throws the InputError that `save_report` would throw for `path`, so a caller can fail early.
void check_report_destination(const std::filesystem::path& path, bool force = false);
/// Writes `render_html` atomically. Unless `force` is set, it replaces only a report or an empty file.
void save_report(const Study& study, std::string_view title, const std::filesystem::path& path,
                 bool force = false);
/// Like the other overload, for a `page` that `render_html` returned.
void save_report(std::string_view page, const std::filesystem::path& path, bool force = false);

}  // namespace tpgr

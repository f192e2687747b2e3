/// @file
/// A trained model: loading, saving, recommending and evaluating.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tpgr/evaluation.h"
#include "tpgr/read_options.h"
#include "tpgr/session.h"
#include "tpgr/train_options.h"
#include "tpgr/tree_view.h"

namespace tpgr {

/// The properties of a model.
struct ModelInfo {
  std::uint64_t format_version = 0;  ///< The version of the model file format.
  std::string checksum;  ///< Identifies the file that the model was loaded from. Empty if it was not loaded.
  std::uint64_t items = 0;   ///< The catalog size.
  std::uint64_t users = 0;   ///< The number of training users.
  std::uint64_t depth = 0;   ///< The depth of the tree.
  std::uint64_t fanout = 0;  ///< The maximum number of children per node.
  bool has_rows =
      false;  ///< Whether the training interactions are available, in the users file or in memory.
  bool has_titles = false;  ///< Whether the catalog has titles.
  /// Whether every item id is a signed or unsigned 64-bit integer and did not come from a text column in
  /// memory.
  bool integer_ids = false;
  std::string tree_file;     ///< "tree" or "vectors" if the tree was built from that option, else empty.
  std::string feedback;      ///< "ratings", "likes", "counts" or "events".
  std::string rewards;       ///< A description of the mapping from feedback values to rewards.
  double lowest_value = 0;   ///< The feedback value with the lowest reward.
  double highest_value = 1;  ///< The feedback value with reward 1.
  TrainOptions options;      ///< The options that the model was trained with.
  std::vector<std::string> sequence_parts;  ///< What the model has learned from order, times and impressions.
  std::vector<std::string> used_context_keys;     ///< The context keys that change lists.
  std::vector<std::string> ignored_context_keys;  ///< The known context keys that did not help in training.
};

/// The `explore` option, which several calls share.
inline constexpr Option kExploreOption{
    "explore", "Probability of sampling each position instead of taking the best item", 0, 1};

/// The options of a batch of requests whose histories and id lists are files or tables.
struct RecommendOptions {
  std::int64_t k = 10;               ///< The maximum list length.
  Source history;                    ///< The users' interactions. If empty, one list is made for a new user.
  Source exclude;                    ///< An id file of ineligible items.
  Source only;                       ///< An id file of the only eligible items.
  std::vector<std::string> where;    ///< See FilterRules::where.
  bool repeats = false;              ///< Whether items of a user's history are eligible.
  double explore = 0;                ///< See ListOptions::explore.
  std::int64_t seed = 0;             ///< The seed of exploration.
  std::int64_t threads = 0;          ///< The maximum number of threads. 0 uses every core.
  std::string time;                  ///< ListOptions::time as text for `parse_time`, or empty for none.
  std::vector<std::string> context;  ///< ListOptions::context of every user, as `KEY=VALUE` entries.
  /// Each user's own context, which `context` overrides. Without `history`, each of its users gets a first
  /// list.
  Source user_features;

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"k", "Number of items per user", 1, 1e9}, self.k);
    visit(Option{"history", "Log of the users' past interactions; default: one new user"}, self.history);
    visit(Option{"exclude", "File of item ids to exclude"}, self.exclude);
    visit(Option{"only", "File of item ids to restrict the lists to"}, self.only);
    visit(Option{"where", "Attribute condition KEY=VALUE; an item must satisfy every one given"}, self.where);
    visit(Option{"repeats", "Allow items from the user's history"}, self.repeats);
    visit(Option{"time", "Time of the request, as Unix time or ISO 8601; default: after the latest data"},
          self.time);
    visit(Option{"context", "Context of the request, as KEY=VALUE; repeat it for several keys"},
          self.context);
    visit(
        Option{"user-features", "File of each user's own context; without a history, each gets a first list"},
        self.user_features);
    visit(kExploreOption, self.explore);
    visit(Option{"seed", "Random seed of exploration", 0}, self.seed);
    visit(kThreadsOption, self.threads);
  }
};

/// Reads the rules given by `exclude`, `only` and `where` in `options`. An id file with several columns needs
/// a header, which Model::read_filter_rules does not require.
FilterRules read_filter_rules(const RecommendOptions& options, const std::string& encoding = "");

/// The options of Model::evaluate.
struct EvalOptions {
  std::int64_t users = 20'000;   ///< The maximum number of users, sampled at random.
  std::int64_t k = 20;           ///< The cutoff of the list metrics.
  std::string split = "random";  ///< Each user's test interactions: "random", "time" or "next-item".
  std::int64_t threads = 0;      ///< The maximum number of threads. 0 uses every core.
  std::string split_date;  ///< If set, the interactions from this date or Unix time on are the test set.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"users", "Maximum number of users to evaluate, sampled at random", 1}, self.users);
    visit(Option{"k", "Cutoff of the list metrics, such as NDCG", 1, 10'000}, self.k);
    visit(kSplitOption, self.split);
    visit(kSplitDateOption, self.split_date);
    visit(kThreadsOption, self.threads);
  }
};

/// A trained recommender. It is immutable and thread-safe, and copies share their content.
class Model {
 public:
  /// Receives one user's recommendations.
  using ListSink = std::function<void(std::string_view user, std::span<const Recommendation>)>;

  /// Internal.
  explicit Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}

  /// Returns whether the file at `path` starts with the magic number of a model file.
  static bool recognises(const std::filesystem::path& path);
  /// Reads and verifies a model file. Later writes to the file do not affect the model. It also opens the
  /// users file, `path` + ".users", which only `update`, `evaluate`, `save` and `users_to_bytes` read.
  /// @throws InputError if the file is missing, corrupt or of an unsupported version.
  static Model load(const std::filesystem::path& path);
  /// Equivalent to `load`.
  static Model load_copy(const std::filesystem::path& path) { return load(path); }
  /// Loads a model and ignores its users file, for a process that only recommends.
  static Model load_without_users(const std::filesystem::path& path);
  /// Throws InputError if `save` could not write to `path`.
  static void check_destination(const std::filesystem::path& path, bool force = false);
  /// Writes the model file and its users file. After a failure or crash, either the old or the new pair is
  /// intact.
  /// @throws InputError unless `force` is set, if `path` is a non-empty file of another type, or if this
  ///   model is an update of the model at `path` and that file has been replaced since it was loaded.
  void save(const std::filesystem::path& path, bool force = false) const;
  /// Returns the content of the model file, which has no per-user data.
  std::string to_bytes() const;
  /// Returns the content of the users file, or an empty string if the model has none.
  std::string users_to_bytes() const;
  /// Loads the results of `to_bytes` and `users_to_bytes`, verifying them like `load`. It copies the bytes.
  static Model from_bytes(std::string_view bytes, std::string_view users_bytes = {});

  /// Returns the model's properties.
  ModelInfo info() const;
  /// Internal.
  const ModelState& state() const { return *state_; }
  /// Starts the session of a new user. `seed` affects only exploration, and is random by default.
  Session session(std::optional<std::uint64_t> seed = {}) const { return {state_, seed}; }
  /// Returns whether `id` is in the catalog.
  bool has_item(std::string_view id) const;
  /// Throws InputError if `value` is outside the rating scale. Unlike Session::feedback, it has no tolerance.
  void check_value(double value) const;

  /// Returns the top `levels` levels of the tree. Each internal node lists up to `examples` items.
  TreeView tree(std::size_t levels, std::size_t examples) const;

  /// Reads the rules given by `exclude`, `only` and `where` in `options`, and appends warnings to `notes`.
  FilterRules read_filter_rules(const RecommendOptions& options, const ReadOptions& read_options,
                                std::vector<std::string>& notes) const;
  /// Compiles `rules` for this model. Throws InputError for a malformed rule or an unknown attribute key.
  Filter filter(const FilterRules& rules) const;

  /// Passes each user's list to `sink`, in the order of `options.history`, and returns warnings.
  std::vector<std::string> recommend(const RecommendOptions& options, const ReadOptions& read_options,
                                     const ListSink& sink) const;

  /// Evaluates the model on the users in `log` that it was not trained on. If there are none, or the users
  /// file is missing, it uses all users and clears Evaluation::held_out. A next-item or date split also uses
  /// the training users whose targets the model was not trained on.
  Evaluation evaluate(const Source& log, const EvalOptions& options = {},
                      const ReadOptions& read_options = {}) const;

 private:
  std::shared_ptr<const ModelState> state_;
};

}  // namespace tpgr

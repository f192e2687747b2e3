#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <vector>

#include "dataset/learned_users.h"
#include "decision_log/learned_logs.h"
#include "evaluation/metrics.h"
#include "models/two_stage/content/cold_items.h"
#include "policy/policy.h"
#include "tpgr/model.h"
#include "tree/custom_tree.h"

namespace tpgr {

struct TwoStagePolicy;

/// The file that a model was loaded from. Updated copies share it, so that a save can detect a lost update.
struct ModelOrigin {
  std::filesystem::path resolved_path;
  std::atomic<std::uint64_t> checksum;  ///< Of the content last read from or written to `resolved_path`.
};

/// The implementation of Model: the content of a model file, and fields derived from it.
struct ModelState {
  TrainOptions options;
  Catalog catalog;
  RewardScale scale;
  Array<ItemId> fixed_list;  ///< The non-personalized baseline: items by total training reward.
  LearnedUsers users;
  Array<ContentNeighbor> content_neighbors;
  Array<std::uint64_t> removed_items;  ///< The sorted hashes of removed item ids.
  Array<Topic> topics;                 ///< Per item. Empty unless trained in the tiring simulator.
  CustomTree custom_tree;
  LearnedLogs learned_logs;
  bool is_forced = false;  ///< Made with `force`, so it may replace a model with online updates.
  std::shared_ptr<const Policy> policy;
  std::shared_ptr<const TwoStagePolicy> updatable_policy;  ///< `policy`, or null if not updatable.
  std::string checksum;      ///< Of the file that it was loaded from. Empty if it was modified or not loaded.
  bool integer_ids = false;  ///< Caches `catalog.has_integer_ids()`, which takes O(items) time.
  std::uint64_t format_version = 0;  ///< Of that file, if `checksum` is set.
  std::shared_ptr<ModelOrigin> origin;

  /// Sets both `policy` and `updatable_policy`.
  void set_policy(std::shared_ptr<const TwoStagePolicy> two_stage_policy);
  /// Throws InputError if the model's preset does not support updates.
  const TwoStagePolicy& get_updatable_policy() const;
  std::vector<Recommendation> recommend(const PolicySession& session, size_t k,
                                        const ListOptions& list_options, Random random) const;
  /// Evaluates the policy and `fixed_list` on `test_users`.
  Evaluation evaluate(const CsrMatrix& test_users, bool held_out,
                      const ListMetricOptions& metric_options = {}) const;

  static void serialize(auto& self, auto& archive) {
    archive("options", self.options);
    archive("catalog", self.catalog);
    archive("scale", self.scale);
    archive("fixed_list", self.fixed_list);
    if (archive.has_optional_section("users.count", true))
      archive("users", self.users);  // Absent from format 1.
    archive("anchors", self.content_neighbors);
    archive("removed_items", self.removed_items);
    archive("topics", self.topics);
    archive("own_tree", self.custom_tree);
    if (archive.has_optional_section("learned_logs.spans", !self.learned_logs.spans.empty()))
      archive("learned_logs", self.learned_logs);
    if (archive.has_optional_section("forced", self.is_forced)) archive("forced", self.is_forced);
  }
};

/// Appends a note unless `row_count` is 0.
void note_unknown_history_rows(size_t row_count, std::vector<std::string>& notes);

}  // namespace tpgr

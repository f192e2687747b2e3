#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/parallel.h"
#include "dataset/cells.h"
#include "dataset/dataset.h"
#include "evaluation/training_events.h"
#include "io/users/user_features.h"
#include "model/presets.h"
#include "model/train_model.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Identifies the inputs that a checkpoint belongs to.
std::uint64_t compute_job_fingerprint(const Dataset& data, const std::optional<EventLog>& events,
                                      const TrainOptions& options, const CustomTree& custom_tree,
                                      const DatasetContexts& contexts) {
  ArchiveWriter archive;
  archive("interactions", data.interactions);
  archive("times", data.times);
  if (events) archive("events", events->rows);
  archive("options", options);
  archive("own_tree", custom_tree);
  if (!contexts.empty()) {
    archive("user_contexts", contexts.by_user);
    archive("entry_contexts", contexts.by_entry);
  }
  return archive.compute_fingerprint();
}

/// Also checks that the options that give context keys can be used.
ContextTable read_user_contexts(const Dataset& data, const TrainOptions& options,
                                std::vector<std::string>& notes) {
  if (options.user_features.empty() && data.contexts.keys.empty()) return {};
  if (options.preset == kPaperPreset) {
    throw InputError(
        fmt::format("{} cannot use {}; drop one of the two options", format_option("preset", options.preset),
                    format_option(options.user_features.empty() ? "context-columns" : "user-features")));
  }
  if (options.user_features.empty()) return {};
  if (data.users.size() == 0)
    throw InputError(format_option("user-features") + " needs a log; give one, or drop the option");
  ContextTable table =
      read_user_features(options.user_features,
                         {.skip_bad_rows = data.skip_bad_rows, .encoding = data.encoding}, data.users, notes);
  for (const std::string& key : table.keys) {
    if (!std::ranges::contains(data.contexts.keys, key)) continue;
    throw InputError(fmt::format("{}: column {:?} is also in {}; rename one of the two",
                                 options.user_features.name(), key, format_option("context-columns")));
  }
  return table;
}

}  // namespace

TrainResult train(const Data& data, const TrainOptions& options, const Callbacks& callbacks,
                  const std::filesystem::path& checkpoint) {
  check_options(options);
  const bool is_tiring = options.simulator.kind == "tiring";
  if (data.dataset().users.size() == 0 && (is_tiring || !get_preset(options.preset).is_updatable)) {
    throw InputError(fmt::format(
        "{} needs a log; give one, or drop the option",
        is_tiring ? format_option("simulator", "tiring") : format_option("preset", options.preset)));
  }
  const Dataset dataset = reorder_catalog(data.dataset());
  std::vector<std::string> notes;
  const CustomTree custom_tree = CustomTree::read(options, dataset.catalog, dataset.encoding, notes);
  const ContextTable user_contexts = read_user_contexts(data.dataset(), options, notes);
  const DatasetContexts contexts{user_contexts, data.dataset().contexts};
  TrainResult result = run_with_threads(options.threads, [&] {
    std::optional<EventLog> events = read_events(data.dataset(), data.raw_events());
    if (events)
      events->remap_items(dataset.catalog.find_indices(data.dataset().catalog.ids), dataset.catalog.size());
    Checkpoint training_checkpoint =
        checkpoint.empty()
            ? Checkpoint()
            : Checkpoint(checkpoint, compute_job_fingerprint(dataset, events, options, custom_tree, contexts),
                         options.force);
    const Random random(options.seed);
    const CsrMatrix& interactions = dataset.interactions;
    const UserSplit split = split_users(interactions, options.holdout, random.fork({0}));
    // `select_rows` copies most of the log, and only the tiring simulator needs the result.
    const Array<Topic> topics =
        compute_topics(options.simulator, is_tiring ? interactions.select_rows(split.training) : CsrMatrix());
    return train_model({dataset, topics, split, options, callbacks, training_checkpoint, random.fork({1}),
                        &custom_tree, events ? &*events : nullptr, contexts.empty() ? nullptr : &contexts},
                       &data);
  });
  if (const std::vector<std::string> keys = result.model.info().ignored_context_keys; !keys.empty())
    notes.push_back(fmt::format("context keys ignored because they do not help validation users: {}",
                                escape_control_bytes(fmt::to_string(fmt::join(keys, ", ")))));
  result.notes = std::move(notes);
  return result;
}

}  // namespace tpgr

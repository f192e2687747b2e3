#include "service/slate_generator.h"

#include "model/model_state.h"
#include "policy/user_state.h"

namespace tpgr::server {
namespace {

/// Allocating a state costs about as much as replaying this many interactions into the scratch state. Most
/// sessions never return, so a session gets its own state only after that many replayed interactions.
constexpr std::size_t kMaxScratchInteractions = 24;
/// Merging an interaction into a history costs about a hundredth of applying a row.
constexpr std::size_t kMaxSliceInteractions = 32 * SlateGenerator::kMaxSliceRows;

/// Advances `state` by one slice of `interactions`, and returns whether it is complete. They may predate the
/// model, so unknown items are skipped, and a rating outside its scale counts as an impression.
bool advance_state(CachedModelState& state, std::span<const ItemFeedback> interactions) {
  const ModelState& model = state.loaded_model->model.state();
  UserState& user = state.session.get_state();
  const std::size_t end = std::min(interactions.size(), state.interaction_count + kMaxSliceInteractions);
  for (; state.interaction_count < end; ++state.interaction_count) {
    const auto& [id, rating, is_correction, time] = interactions[state.interaction_count];
    if (const ItemId item = model.catalog.ids.find(id); item != kNone)
      user.add_feedback(item, rating && is_on_scale(model.scale, *rating) ? *rating : NAN, is_correction,
                        time.value_or(kNoTime));
  }
  // Any interaction may change an earlier row, so all are merged before a row is applied.
  return end == interactions.size() && user.apply_rows(SlateGenerator::kMaxSliceRows);
}

std::optional<CachedModelState>& get_dedicated_state(SlateTask& task, CachedStream& cached) {
  return task.request.history ? task.history_state : cached.model_state;
}

}  // namespace

/// A slate is applied to the state only at the next request, when most of its feedback has arrived. Only
/// later feedback forces a replay.
bool SlateGenerator::replay_slice(SlateTask& task, CachedStream& cached) {
  if (const auto loaded_model = models_.get_current(); !scratch_ || scratch_->loaded_model != loaded_model) {
    scratch_ = CachedModelState{loaded_model, loaded_model->model.session(seed_generator_())};
    filters_.emplace(loaded_model->model);
  }
  const std::vector<ItemFeedback>& interactions =
      task.request.history ? *task.request.history : cached.state.history;
  std::optional<CachedModelState>& state = get_dedicated_state(task, cached);
  if (!state && !task.request.history) cached.replayed_count += interactions.size();
  const bool is_short = task.request.history ? interactions.size() <= kMaxSliceRows
                                             : cached.replayed_count <= kMaxScratchInteractions;
  if (!state && is_short) {
    scratch_->session.reset();
    scratch_->interaction_count = 0;
    return advance_state(*scratch_, interactions);
  }
  const std::shared_ptr<const LoadedModel>& current = scratch_->loaded_model;
  if (!state || state->loaded_model != current)
    state = CachedModelState{current, current->model.session(seed_generator_())};
  return advance_state(*state, interactions);
}

RecommendResponse SlateGenerator::generate_slate(SlateTask& task, CachedStream& cached,
                                                 const HiddenItems& hidden) {
  const RecommendRequest& request = task.request;
  RecommendResponse response{.loaded_model = scratch_->loaded_model};
  const Filter* const filter = filters_->get_filter(request.filter, hidden, response.notes);
  if (request.history) {
    const Model& model = response.loaded_model->model;
    std::size_t unknown_count = 0;
    for (const ItemFeedback& row : *request.history) {
      if (row.rating) model.check_value(*row.rating);
      if (!model.has_item(row.item)) ++unknown_count;
    }
    note_unknown_history_rows(unknown_count, response.notes);
  }
  std::optional<CachedModelState>& dedicated_state = get_dedicated_state(task, cached);
  Session& session = (dedicated_state ? dedicated_state : scratch_)->session;
  response.items = session.recommend(request.k, {filter, request.repeats, request.explore,
                                                 request.filter.exclude, request.time, &request.context});
  for (const Recommendation& entry : response.items) {
    if (request.explain) response.paths.push_back(session.path(entry.item));
  }
  if (response.items.size() < request.k) response.notes.emplace_back("no more items are eligible");
  return response;
}

std::vector<ItemFeedback> merge_history(const Model& model, std::span<const ItemFeedback> interactions) {
  IdTable items;
  FeedbackHistory history(model.state().scale);
  for (const ItemFeedback& row : interactions)
    history.add(items.intern(row.item), row.rating.value_or(NAN), row.is_correction);
  std::vector<ItemFeedback> rows;
  for (const FeedbackHistory::Row& row : history.get_rows()) {
    if (!row.is_repeat) rows.push_back({std::string(items[row.item]), nan_to_nullopt(row.value)});
  }
  return rows;
}

}  // namespace tpgr::server

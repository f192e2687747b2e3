#include <fmt/format.h>

#include <random>

#include "model/model_state.h"
#include "policy/user_state.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

ItemId get_item_index(const ModelState& model, std::string_view id) {
  const ItemId item = model.catalog.ids.find(id);
  if (item == kNone) throw InputError(fmt::format("item {:?} is not in the model's catalog", id));
  return item;
}

/// Returns kNoTime if `time` is empty. Throws InputError if it is not finite.
double validate_time(std::optional<double> time) {
  if (time && !std::isfinite(*time))
    throw InputError(fmt::format("time {} is not a finite number of Unix seconds", *time));
  return time.value_or(kNoTime);
}

/// Returns NaN if `value` is empty. Throws InputError if it is not on the model's scale.
double validate_value(const ModelState& model, std::optional<double> value) {
  if (value) model.scale.check(*value);
  return value.value_or(NAN);
}

}  // namespace

Session::Session(std::shared_ptr<const ModelState> model, std::optional<std::uint64_t> seed)
    : model_(std::move(model)),
      state_(std::make_unique<UserState>(*model_->policy, model_->scale)),
      draws_{seed} {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Recommendation> Session::recommend(std::size_t k, const ListOptions& list_options) {
  kExploreOption.check(list_options.explore);
  state_->set_request_time(validate_time(list_options.time));
  state_->set_request_context(
      list_options.context != nullptr
          ? model_->policy->encode_context(*list_options.context, UnknownKeys::kReject)
          : EncodedContext());
  const PolicySession& session = state_->get_policy_session();
  if (list_options.explore == 0) return model_->recommend(session, k, list_options, Random(0));
  if (!draws_.seed) draws_.seed = std::uint64_t{std::random_device()()} << 32 | std::random_device()();
  return model_->recommend(session, k, list_options, Random(*draws_.seed).fork({draws_.lists++}));
}

std::vector<Recommendation> Session::recommend(const Request& request, const Filter* filter) {
  const FilterRules& rules = request.filter;
  std::optional<Filter> compiled;
  if (rules.only || !rules.where.empty()) {
    compiled = Model(model_).filter({.only = rules.only, .where = rules.where});
    if (filter != nullptr) compiled = compiled->intersect(*filter);
  }
  if (request.history) {
    reset();
    for (const ItemFeedback& row : *request.history) {
      const double value = validate_value(*model_, row.rating);
      const double time = validate_time(row.time);
      if (const ItemId item = model_->catalog.ids.find(row.item); item != kNone)
        state_->add_feedback(item, value, row.is_correction, time);
    }
  }
  return recommend(request.k, {compiled ? &*compiled : filter, request.repeats, request.explore,
                               rules.exclude, request.time, &request.context});
}

void Session::feedback(std::string_view item, std::optional<double> value, std::optional<double> time) {
  const ItemId index = get_item_index(*model_, item);
  state_->add_feedback(index, validate_value(*model_, value), false, validate_time(time));
  // After a correction, rows are applied lazily, so that several corrections share one replay.
  if (!state_->has_corrections()) state_->apply_rows(1);
}

std::vector<HistoryEntry> Session::get_history() const {
  std::vector<HistoryEntry> entries;
  for (const FeedbackHistory::Row& row : state_->get_history().get_rows()) {
    if (!row.is_repeat) entries.push_back({model_->catalog.ids[row.item], nan_to_nullopt(row.value)});
  }
  return entries;
}

std::vector<SequenceEntry> Session::get_sequence() const {
  std::vector<SequenceEntry> entries;
  for (const FeedbackHistory::Row& row : state_->get_history().get_rows())
    entries.emplace_back(std::string(model_->catalog.ids[row.item]), nan_to_nullopt(row.value),
                         nan_to_nullopt(row.time), row.was_skipped);
  return entries;
}

void Session::restore_sequence(std::span<const SequenceEntry> sequence) {
  reset();
  for (const auto& [item, value, time, was_skipped] : sequence)
    state_->append_row(get_item_index(*model_, item), validate_value(*model_, value), validate_time(time),
                       was_skipped);
}

void Session::reset() {
  state_->reset();
}

std::vector<PathStep> Session::path(std::string_view item) const {
  const Tree& tree = model_->policy->tree();
  const PolicySession& session = state_->get_policy_session();
  const Eligibility all_items(tree);
  const auto count_children = [](std::span<const std::uint32_t> slots) {
    return slots.size() - std::ranges::count(slots, kNone);
  };
  std::vector<PathStep> steps;
  for (SlotId slot = tree.item_slot(get_item_index(*model_, item)); slot != kNone;) {
    const NodeId parent = tree.get_parent_node(slot);
    const size_t index = tree.get_child_index(slot);
    const double probability = compute_slot_probabilities(session, all_items, parent)[index];
    require_finite_scores(std::isfinite(probability));
    const auto children = tree.children(parent);
    steps.insert(steps.begin(),
                 {count_children(children.first(index)), count_children(children), probability});
    slot = tree.node_slot(parent);
  }
  return steps;
}

}  // namespace tpgr

#include "models/tpgr/action_tree.h"

#include <numeric>

#include "base/archive.h"
#include "base/argument_checks.h"
#include "base/parallel.h"

namespace tpgr {
namespace {

constexpr ArchiveFormat kPolicyFormat{"TPGRPLCY", 1, "policy file"};

size_t count_observations(const ActionTree& policy, std::span<const float> observations) {
  const size_t size = policy.means.size();
  require_size("observation elements", observations.size(), round_up(observations.size(), size));
  require_finite("an observation", observations);
  return observations.size() / size;
}

void for_each_observation(const ActionTree& policy, std::span<const float> observations,
                          const std::function<void(size_t, const ActionScorer&)>& body) {
  const size_t size = policy.means.size();
  parallel_blocks(observations.size() / size, 256, [&](size_t begin, size_t end) {
    std::vector<float> state(pad_size(size));
    const ActionScorer scorer(policy, state);
    for (size_t row = begin; row < end; ++row) {
      policy.standardize(observations.subspan(row * size, size), state);
      body(row, scorer);
    }
  });
}

TreePolicy read_policy(ArchiveReader archive) {
  auto tree = std::make_shared<ActionTree>();
  archive("policy", *tree);
  return TreePolicy(std::move(tree));
}

ItemId require_action(ItemId action) {
  if (action == kNone) throw InputError("the policy's logits are NaN; train it again");
  return action;
}

}  // namespace

size_t Spaces::observation_size() const {
  return std::reduce(observation_shape.begin(), observation_shape.end(), size_t{1}, std::multiplies());
}

void ActionTree::standardize(std::span<const float> observation, std::span<float> state) const {
  // The scaler is fitted on the first episodes, and a trained policy may reach states far outside them.
  constexpr float kClipLimit = 10;
  for (size_t index = 0; index < observation.size(); ++index)
    state[index] = std::clamp((observation[index] - means[index]) * scales[index], -kClipLimit, kClipLimit);
}

bool ActionTree::is_valid() const {
  // In floating point, to avoid integer overflow.
  const double element_count =
      std::accumulate(observation_shape.begin(), observation_shape.end(), 1.0, std::multiplies());
  const size_t size = spaces().observation_size();
  return size > 0 && element_count == size &&
         first_action <= INT64_MAX - static_cast<std::int64_t>(tree.item_count()) && means.size() == size &&
         scales.size() == size && nodes.shape.input_size() == pad_size(size) &&
         nodes.shape.output_size() == tree.stride() && nodes.parameters.rows() == tree.node_count();
}

ItemId ActionScorer::choose_greedy_action() const {
  thread_local std::vector<ScoredSlot> found;
  beam_search(*this, all_actions_, 1, 1, found);
  return found.empty() ? kNone : policy_.tree.child(found[0].slot);
}

TreePolicy TreePolicy::load(const std::filesystem::path& path) {
  if (std::error_code ignored; is_regular_file(path, ignored) && !has_format(path, kPolicyFormat))
    throw InputError(fmt::format("{}: not a tpgr policy file; TreePolicy.save writes one", path.string()));
  return read_policy({path, kPolicyFormat});
}

TreePolicy TreePolicy::from_bytes(std::string_view bytes) {
  return read_policy({"the given bytes", Array<char>(std::span(bytes)), kPolicyFormat});
}

std::string TreePolicy::to_bytes() const {
  ArchiveWriter archive;
  archive("policy", *tree_);
  return archive.to_bytes(kPolicyFormat);
}

void TreePolicy::save(const std::filesystem::path& path, bool force) const {
  check_replaceable(path, kPolicyFormat.magic, kPolicyFormat.description, force);
  ArchiveWriter archive;
  archive("policy", *tree_);
  archive.write(path, kPolicyFormat);
}

Spaces TreePolicy::spaces() const {
  return tree_->spaces();
}

std::vector<std::int64_t> TreePolicy::act(std::span<const float> observations) const {
  std::vector<std::int64_t> actions(count_observations(*tree_, observations));
  for_each_observation(*tree_, observations, [&](size_t row, const ActionScorer& scorer) {
    actions[row] = tree_->first_action + require_action(scorer.choose_greedy_action());
  });
  return actions;
}

TreePolicy::Draws TreePolicy::sample(std::span<const float> observations, std::uint64_t seed) const {
  const size_t count = count_observations(*tree_, observations);
  Draws draws{std::vector<std::int64_t>(count), std::vector<double>(count)};
  for_each_observation(*tree_, observations, [&](size_t row, const ActionScorer& scorer) {
    std::array<SlotId, Tree::kMaxDepth> path{};
    const ItemId action = require_action(
        scorer.sample_action(Random(seed).fork({row}), std::span(path).first(tree_->tree.depth())));
    draws.actions[row] = tree_->first_action + action;
    draws.probabilities[row] = scorer.compute_probability(action);
  });
  return draws;
}

std::vector<double> TreePolicy::probabilities(std::span<const float> observations,
                                              std::span<const std::int64_t> actions) const {
  std::vector<double> result(count_observations(*tree_, observations));
  require_size("actions", actions.size(), result.size());
  const std::int64_t first = tree_->first_action;
  for (const std::int64_t action : actions)
    require_in_range("action", action, first, first + tree_->tree.item_count() - 1);
  for_each_observation(*tree_, observations, [&](size_t row, const ActionScorer& scorer) {
    result[row] = scorer.compute_probability(actions[row] - first);
  });
  return result;
}

}  // namespace tpgr

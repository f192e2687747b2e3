#include "models/baselines/neural/recommender.h"

#include <algorithm>

#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr::neural {
namespace {

struct SelectionScratch {
  Workspace critic;
  Workspace actor;
  Array<float> states;
  Array<float> scores;
  std::vector<ItemId> candidates;
};

void keep_top_k(std::vector<ScoredItem>& list, size_t k) {
  const size_t kept_count = std::min(k, list.size());
  std::ranges::partial_sort(list, list.begin() + static_cast<std::ptrdiff_t>(kept_count), std::less(),
                            [](ScoredItem scored) { return std::pair(-scored.score, scored.item); });
  list.resize(kept_count);
}

}  // namespace

Recommender::Recommender(const AgentConfig& config, DenseMatrix actions, const EpisodeRules& rules,
                         Random random)
    : neighbor_count_(config.neighbor_count),
      rules_(rules),
      actions_(std::move(actions)),
      critic_(make_state_encoder().state_width(), actions_, random.fork({0})),
      transposed_actions_(actions_.cols(), pad_size(actions_.rows())),
      offsets_(transposed_actions_.cols(), kernels::kMaskedLogit) {
  if (config.has_actor) actor_.emplace(make_state_encoder().state_width(), actions_, random.fork({1}));
  // The nearest item to a query maximizes dot(query, action) - |action|^2 / 2.
  for (ItemId item = 0; item < actions_.rows(); ++item)
    offsets_[item] =
        neighbor_count_ > 0 ? -kernels::dot(actions_.row(item), actions_.row(item).data()) / 2 : 0;
  update_action_index();
}

void Recommender::update_action_index() {
  const ConstMatrix actions = critic_.actions.view();
  const Matrix transposed = transposed_actions_.view();
  for (ItemId item = 0; item < actions.rows; ++item) {
    for (size_t axis = 0; axis < actions.cols; ++axis) transposed.row(axis)[item] = actions.row(item)[axis];
  }
}

ConstMatrix Recommender::select_items(std::span<const StateEncoder* const> encoders, size_t k,
                                      std::span<std::vector<ScoredItem>> lists) const {
  auto& scratch = get_thread_scratch<SelectionScratch>();
  const Matrix states = get_scratch_matrix(scratch.states, encoders.size(), critic_.network.mlp.input_size());
  for (size_t row = 0; row < encoders.size(); ++row) encoders[row]->write_state(states.row(row));

  const bool reranks = neighbor_count_ > 0;
  const Matrix outputs = actor_ && !reranks ? Matrix() : critic_.network.forward(states, scratch.critic);
  const ConstMatrix queries = actor_ ? actor_->act(states, scratch.actor)
                                     : ConstMatrix{outputs.data, outputs.rows, actions_.cols(), outputs.cols};
  const Matrix scores = get_scratch_matrix(scratch.scores, encoders.size(), transposed_actions_.cols());
  kernels::affine(queries, transposed_actions_.values().data(), offsets_.data(), false, scores);

  const size_t candidate_count = std::min(std::max(k, neighbor_count_), actions_.rows());
  scratch.candidates.resize(candidate_count);
  for (size_t row = 0; row < encoders.size(); ++row) {
    for (const ItemId item : encoders[row]->seen().keys()) scores.row(row)[item] = kernels::kMaskedLogit;
    const size_t found_count =
        k > 0 ? kernels::select_top_k(scores.row(row), candidate_count, scratch.candidates.data()) : 0;
    lists[row].resize(found_count);
    std::ranges::transform(
        std::span(scratch.candidates).first(found_count), lists[row].begin(), [&](ItemId item) {
          return ScoredItem{
              item, reranks ? critic_.compute_q_value(outputs.row(row), item) : scores.row(row)[item]};
        });
    keep_top_k(lists[row], k);
  }
  return states;
}

}  // namespace tpgr::neural

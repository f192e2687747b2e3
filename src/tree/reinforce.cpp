#include "tree/reinforce.h"

#include "tree/eligibility.h"

namespace tpgr {

double Reinforce::train_step(const DecisionBatch& batch, std::uint64_t iteration,
                             const Matrix& state_gradients) {
  optimizer_.begin_step(iteration);
  return compute_gradients(batch, state_gradients, [&](NodeId node, std::span<const float> gradient) {
    optimizer_.update(node * gradient.size(), gradient);
  });
}

double Reinforce::compute_gradients(const DecisionBatch& batch, const Matrix& state_gradients,
                                    const NodeGradients::Sink& sink) {
  samples_.clear();
  for (std::uint32_t decision = 0; decision < batch.states.rows; ++decision) {
    for (const SlotId slot : batch.paths.subspan(decision * tree_.depth(), tree_.depth()))
      samples_.push_back({tree_.get_parent_node(slot), decision});
  }
  const size_t words = tree_.mask_word_count();
  const float weight = 1.0F / batch.episode_count;
  const auto compute_loss = [&](size_t index, std::span<float> logits) {
    const auto [node, decision] = samples_[index];
    apply_mask(
        batch.masks.empty() ? tree_.get_occupied_mask(node) : batch.masks.subspan(index * words, words),
        logits);
    return kernels::compute_policy_gradient(logits, tree_.get_child_index(batch.paths[index]),
                                            weight * batch.advantages[decision], weight * entropy_weight_);
  };
  return gradients_.compute(policies_, samples_, batch.states, compute_loss, state_gradients, sink);
}

}  // namespace tpgr

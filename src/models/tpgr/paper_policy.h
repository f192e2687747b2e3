#pragma once

#include "nn/sru.h"
#include "policy/policy.h"
#include "tree/node_policies.h"

namespace tpgr {

/// TPGR as published (Chen et al. 2019): an SRU encodes the state, and each tree node has a policy network.
class PaperPolicy final : public Policy {
 public:
  PaperPolicy() = default;
  PaperPolicy(Tree tree, DenseMatrix embeddings, std::span<const size_t> hidden_widths, size_t beam,
              Random random);

  const Tree& tree() const override { return tree_; }
  std::unique_ptr<PolicySession> start_session() const override;
  void save(ArchiveWriter& archive) const override { archive("paper", *this); }

  Sru sru;
  NodePolicies nodes;
  size_t beam_width = 1;

  static void serialize(auto& self, auto& archive) {
    archive("tree", self.tree_);
    archive("sru", self.sru);
    archive("nodes", self.nodes);
    archive("beam_width", self.beam_width);
  }
  bool is_valid() const;

 private:
  Tree tree_;
};

class PaperSession final : public PolicySession {
 public:
  explicit PaperSession(const PaperPolicy& policy) : PolicySession(policy.tree()), policy_(policy) {
    reset();
  }

  std::unique_ptr<PolicySession> clone() const override { return std::make_unique<PaperSession>(*this); }
  std::span<const float> state() const { return state_.values; }
  void compute_logits(NodeId node, std::span<float> out) const override {
    policy_.nodes.compute_logits(node, state(), out);
  }
  /// The scores are path log-probabilities.
  void score_candidates(const Eligibility& eligible, size_t k, std::vector<ScoredSlot>& found) const override;

 private:
  void reset_state() override { policy_.sru.reset(state_); }
  void update_state(const Event& event) override { policy_.sru.update(state_, event); }

  const PaperPolicy& policy_;
  Sru::State state_;
};

}  // namespace tpgr

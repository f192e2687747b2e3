#pragma once

#include "models/two_stage/sequence/sequence_part.h"

namespace tpgr {

/// Runs the SequenceNetwork over the user's interactions.
class SruEncoder final : public SequenceEncoder {
 public:
  /// `index` must outlive this.
  explicit SruEncoder(const SequenceIndex& index) : index_(index) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<SruEncoder>(*this); }
  void reset() override {
    state_ = {};
    output_.reset();
    has_input_ = false;
  }
  void observe_event(const EncoderInput& input) override;

  /// False until the user has interacted with an item that the network knows.
  bool has_input() const { return has_input_; }
  /// Computed on first use, so that the events of a history do not pay for it.
  const SequenceNetwork::Vector& get_output() const {
    if (!output_) output_ = index_.network.compute_output(state_);
    return *output_;
  }

 private:
  const SequenceIndex& index_;
  SequenceNetwork::State state_;
  mutable std::optional<SequenceNetwork::Vector> output_;
  bool has_input_ = false;
};

/// Scores the tree's nodes for one output of the network. An item's logit is the network's.
class SequenceQuery final : public NodeScorer {
 public:
  SequenceQuery(const ItemIndex& index, std::span<const float> output) : index_(index), output_(output) {}

  void compute_logits(NodeId node, std::span<float> out) const override;
  void compute_masked_logits(NodeId node, SlotMask mask, std::span<float> out) const override;
  bool has_pointwise_leaf_scores() const override { return true; }

 private:
  const ItemIndex& index_;
  std::span<const float> output_;
};

}  // namespace tpgr

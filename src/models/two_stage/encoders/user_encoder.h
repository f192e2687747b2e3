#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <typeinfo>
#include <vector>

#include "models/two_stage/sequence/session_clock.h"

namespace tpgr {

/// One feedback event. Encoders receive it in the order in which the model lists them.
struct EncoderInput {
  std::uint32_t row;  ///< The item's row in the ItemIndex.
  Reward reward;
  float innovation = 0;  ///< Observed minus predicted interaction. KalmanEncoder sets it for later encoders.
  SessionTime time;
  bool was_skipped = false;  ///< See Event::was_skipped.
};

/// Summarizes one user's history. Implementations are registered in pipeline.cpp.
class UserEncoder {
 public:
  virtual ~UserEncoder() = default;
  virtual std::unique_ptr<UserEncoder> clone() const = 0;
  /// Restores the state of a new user, and keeps the allocated memory.
  virtual void reset() = 0;
  /// The cost must depend on neither the history length nor the catalog size.
  virtual void update(EncoderInput& input) = 0;
  /// Receives the events with Event::is_repeat, instead of `update`.
  virtual void observe_repeat(EncoderInput& /*input*/) {}
  /// Adds this encoder's term, if it has one, to the tree query. See TreeQuery for the layout.
  virtual void add_to_query(std::span<float> /*query*/) const {}
};

/// All encoders of one session, used as one.
class CompositeEncoder final : public UserEncoder {
 public:
  explicit CompositeEncoder(std::vector<std::unique_ptr<UserEncoder>> encoders)
      : encoders_(std::move(encoders)) {}
  CompositeEncoder(const CompositeEncoder& other) {
    for (const auto& encoder : other.encoders_) encoders_.push_back(encoder->clone());
  }

  /// Throws std::logic_error unless the model lists an encoder of this type.
  template <class Encoder>
  const Encoder& get_encoder() const {
    for (const auto& pointer : encoders_) {
      const UserEncoder& encoder = *pointer;
      if (typeid(encoder) == typeid(Encoder)) return static_cast<const Encoder&>(encoder);
    }
    throw std::logic_error("the model does not list a required user encoder");
  }

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<CompositeEncoder>(*this); }
  void reset() override {
    for (const auto& encoder : encoders_) encoder->reset();
  }
  void update(EncoderInput& input) override {
    for (const auto& encoder : encoders_) encoder->update(input);
  }
  void observe_repeat(EncoderInput& input) override {
    for (const auto& encoder : encoders_) encoder->observe_repeat(input);
  }
  void add_to_query(std::span<float> query) const override {
    for (const auto& encoder : encoders_) encoder->add_to_query(query);
  }

 private:
  std::vector<std::unique_ptr<UserEncoder>> encoders_;
};

}  // namespace tpgr

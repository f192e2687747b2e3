// The critic and the actor. The critic is linear in the action, so one matrix product scores the catalog.
// Taking the action as a network input would need one forward pass per item.
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "base/dense_matrix.h"
#include "base/index_map.h"
#include "base/scratch.h"
#include "kernels/kernels.h"
#include "nn/mlp.h"

namespace tpgr::neural {

inline Matrix make_zero_matrix(Array<float>& buffer, size_t rows, size_t cols) {
  buffer.resize(0);
  return get_scratch_matrix(buffer, rows, cols);
}

/// Per-thread buffers. A forward pass stores the activations that the backward pass needs.
struct Workspace {
  Mlp::Scratch layers;
  Array<float> outputs;
  Array<float> output_gradient;
};

struct Network {
  static constexpr size_t kHiddenWidth = 128;

  Network(size_t inputs, size_t outputs, float output_gain, Random random)
      : mlp(std::array{inputs, kHiddenWidth, outputs}), parameters(mlp.parameter_count()) {
    mlp.initialize(parameters.data(), output_gain, random);
  }

  /// Returns one row per state, valid until `workspace` is reused.
  Matrix forward(const ConstMatrix& states, Workspace& workspace) const {
    const Matrix outputs = get_scratch_matrix(workspace.outputs, states.rows, mlp.output_size());
    mlp.forward(parameters.data(), states, outputs, workspace.layers);
    return outputs;
  }

  /// Overwrites `gradient`. Requires the forward pass of `states` in `workspace`.
  void backward(const ConstMatrix& states, const ConstMatrix& output_gradient, Array<float>& gradient,
                Workspace& workspace) const {
    mlp.backward(parameters.data(), states, output_gradient,
                 make_zero_matrix(gradient, 1, parameters.size()).data, {}, workspace.layers);
  }

  Mlp mlp;
  Array<float> parameters;
};

/// Q(state, item) = V(state) + dot(embedding(state), actions[item]). The network outputs [embedding, V].
struct Critic {
  Critic(size_t state_width, DenseMatrix item_actions, Random random)
      : actions(std::move(item_actions)), network(state_width, pad_size(actions.cols() + 1), 0.05F, random) {}

  float compute_q_value(std::span<const float> output, ItemId item) const {
    return output[actions.cols()] + kernels::dot(actions.row(item), output.data());
  }

  struct Gradient {
    Array<float> network;
    IndexMap items;
    Array<float> actions;  ///< One row per entry of `items`.
  };

  /// Returns half the mean squared error and overwrites `gradient`. Leaves the outputs in `workspace`.
  double compute_loss(const ConstMatrix& states, std::span<const ItemId> items,
                      std::span<const float> targets, Gradient& gradient, Workspace& workspace) const {
    const ConstMatrix outputs = network.forward(states, workspace);
    const Matrix output_gradient = make_zero_matrix(workspace.output_gradient, outputs.rows, outputs.cols);
    const Matrix action_gradient = make_zero_matrix(gradient.actions, outputs.rows, actions.cols());
    gradient.items.clear();
    double loss = 0;
    for (size_t row = 0; row < states.rows; ++row) {
      const float error = compute_q_value(outputs.row(row), items[row]) - targets[row];
      const float q_gradient = error / states.rows;
      loss += error * q_gradient / 2;
      output_gradient.row(row)[actions.cols()] = q_gradient;
      kernels::add_scaled(actions.row(items[row]), q_gradient, output_gradient.row(row).data());
      kernels::add_scaled(outputs.row(row).first(actions.cols()), q_gradient,
                          action_gradient.row(gradient.items.insert(items[row])).data());
    }
    network.backward(states, output_gradient, gradient.network, workspace);
    return loss;
  }

  DenseMatrix actions;
  Network network;
};

/// Outputs a proto-action on a sphere that encloses all action vectors. The usual tanh bound would saturate,
/// because the critic is linear in the action.
struct Actor {
  Actor(size_t state_width, const DenseMatrix& actions, Random random)
      : network(state_width, actions.cols(), 0.3F, random) {
    for (size_t item = 0; item < actions.rows(); ++item)
      radius = std::max(radius, compute_smoothed_norm(actions.row(item)));
  }

  /// Returns one proto-action per state, valid until `workspace` is reused.
  ConstMatrix act(const ConstMatrix& states, Workspace& workspace) const {
    const Matrix proto_actions = network.forward(states, workspace);
    for (size_t row = 0; row < proto_actions.rows; ++row) {
      const float scale = radius / compute_smoothed_norm(proto_actions.row(row));
      for (float& value : proto_actions.row(row)) value *= scale;
    }
    return proto_actions;
  }

  /// The deterministic policy gradient loss: -mean(dot(state_embedding, proto_action)).
  double compute_loss(const ConstMatrix& states, const ConstMatrix& state_embeddings, Array<float>& gradient,
                      Workspace& workspace) const {
    const ConstMatrix outputs = network.forward(states, workspace);
    const Matrix output_gradient = make_zero_matrix(workspace.output_gradient, outputs.rows, outputs.cols);
    double loss = 0;
    for (size_t row = 0; row < states.rows; ++row) {
      const float norm = compute_smoothed_norm(outputs.row(row));
      const float scale = -radius / (norm * states.rows);
      const float term = scale * kernels::dot(state_embeddings.row(row), outputs.row(row).data());
      loss += term;
      kernels::add_scaled(state_embeddings.row(row), scale, output_gradient.row(row).data());
      kernels::add_scaled(outputs.row(row), -term / (norm * norm), output_gradient.row(row).data());
    }
    network.backward(states, output_gradient, gradient, workspace);
    return loss;
  }

  /// Returns sqrt(|vector|^2 + 1e-4), which is safe to divide by.
  static float compute_smoothed_norm(std::span<const float> vector) {
    return std::sqrt(kernels::dot(vector, vector.data()) + 1e-4F);
  }

  Network network;
  float radius = 0;
};

}  // namespace tpgr::neural

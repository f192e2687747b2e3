// A variational autoencoder (Kingma and Welling 2014) over items' rating columns, with a Gaussian likelihood.
// A column x stays sparse: the first layer is a sparse product, and the last layer W is linear, so that
// |W y - x|^2 = y . (W'W) y - 2 y . W'x + |x|^2 includes the missing ratings without iterating over them.
#pragma once

#include <array>

#include "base/dense_matrix.h"
#include "dataset/csr_matrix.h"
#include "nn/mlp.h"
#include "tpgr/progress.h"

namespace tpgr {

class Vae {
 public:
  static constexpr size_t kHiddenSize = 64;
  static constexpr size_t kLatentSize = 16;

  /// `columns` is items x users, with row norms of about 1, and must outlive this.
  Vae(const CsrMatrix& columns, Random random);

  /// The first layer, the encoder, the decoder and the last layer. The outer layers are users x kHiddenSize.
  std::span<float> parameters() { return parameters_; }

  /// Returns the batch mean of |reconstruction - sqrt(users) x|^2 / 2 + KL(posterior, prior), without its
  /// constant term, and writes its gradient. The encoder outputs means and the logits of standard deviations.
  /// `noise` has one standard normal row per item of `batch`.
  double compute_loss(std::span<const ItemId> batch, const ConstMatrix& noise,
                      std::span<float> gradient) const;

  /// Returns items x kLatentSize.
  DenseMatrix compute_latent_means() const;

 private:
  /// Returns each item's column times the layer at `offset` in `parameters_`.
  DenseMatrix project(std::span<const ItemId> items, size_t offset) const;
  /// Adds `scale` times the outer product of each item's column and its row of `values`.
  void add_outer_products(std::span<const ItemId> items, const DenseMatrix& values, float scale,
                          float* layer) const;
  /// Returns the reconstruction loss, summed over `batch`, and replaces `hidden` by its gradient.
  double compute_output_loss(std::span<const ItemId> batch, DenseMatrix& hidden, float* gradient) const;

  const CsrMatrix& columns_;
  Mlp encoder_{std::array{kHiddenSize, kHiddenSize, 2 * kLatentSize}};
  Mlp decoder_{std::array{kLatentSize, kHiddenSize, kHiddenSize}};
  size_t encoder_offset_ = columns_.column_count * kHiddenSize;
  size_t decoder_offset_ = encoder_offset_ + encoder_.parameter_count();
  size_t output_offset_ = decoder_offset_ + decoder_.parameter_count();
  Array<float> parameters_;
};

/// Trains a VAE on `by_item` (items x users) and returns its latent means. Throws Cancelled if `callbacks`
/// request a stop.
DenseMatrix train_vae_embeddings(const CsrMatrix& by_item, double max_seconds, const Callbacks& callbacks,
                                 Random random);

}  // namespace tpgr

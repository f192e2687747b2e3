#include "embedding/vae.h"

#include <gtest/gtest.h>

#include "base/parallel.h"
#include "support/samples.h"
#include "tpgr/error.h"

namespace tpgr::testing {
namespace {

/// A reference implementation of the loss, with dense columns and in double precision.
double compute_dense_vae_loss(const std::vector<double>& parameters, const Eigen::MatrixXd& columns,
                              std::span<const ItemId> batch, const DenseMatrix& noise) {
  using Values = std::vector<double>;
  const auto users = static_cast<size_t>(columns.cols());
  double total = 0;
  for (size_t row = 0; row < batch.size(); ++row) {
    const double* next = parameters.data();
    const auto layer = [&](const Values& in, size_t width, bool biased, double floor = -HUGE_VAL) {
      Values out(width);
      for (size_t from = 0; from < in.size() + static_cast<size_t>(biased); ++from) {
        for (double& value : out) value += (from < in.size() ? in[from] : 1) * *next++;
      }
      for (double& value : out) value = std::max(value, floor);
      return out;
    };
    Values column(users);
    for (size_t user = 0; user < users; ++user) column[user] = columns(batch[row], user);
    const Values posterior = layer(layer(layer(column, Vae::kHiddenSize, false), Vae::kHiddenSize, true, 0),
                                   2 * Vae::kLatentSize, true);
    Values latent(Vae::kLatentSize);
    for (size_t axis = 0; axis < Vae::kLatentSize; ++axis) {
      const double stddev = 1 / (1 + std::exp(-posterior[Vae::kLatentSize + axis]));
      latent[axis] = posterior[axis] + stddev * noise.row(row)[axis];
      total += (std::pow(posterior[axis], 2) + std::pow(stddev, 2) - 1) / 2 - std::log(stddev);
    }
    const Values hidden = layer(layer(latent, Vae::kHiddenSize, true, 0), Vae::kHiddenSize, true);
    for (const double rating : column) {
      double prediction = 0;
      for (const double value : hidden) prediction += value * *next++;
      const double target = std::sqrt(users) * rating;
      total += (std::pow(prediction - target, 2) - target * target) / 2;
    }
  }
  return total / batch.size();
}

TEST(Vae, LossAndGradientMatchADenseCalculation) {
  Random random(5);
  const CsrMatrix columns = make_random_interactions(6, 24, 0.4F, Random(1));
  const std::vector<ItemId> batch{4, 1, 4};
  DenseMatrix noise(batch.size(), Vae::kLatentSize);
  for (float& value : noise.values()) value = 2 * random.uniform_signed();
  Vae vae(columns, Random(2));
  for (float& value : vae.parameters()) value = 0.2F * random.uniform_signed();

  std::vector<float> gradient(vae.parameters().size(), 7);
  std::vector<double> parameters(vae.parameters().begin(), vae.parameters().end());
  const Eigen::MatrixXd full = to_eigen(columns);
  const double loss = compute_dense_vae_loss(parameters, full, batch, noise);
  EXPECT_NEAR(vae.compute_loss(batch, noise.view(), gradient), loss, 1e-3);
  constexpr double kStep = 1e-6;
  for (size_t index = 0; index < parameters.size(); index += 157) {
    const double original = std::exchange(parameters[index], parameters[index] + kStep);
    EXPECT_NEAR(gradient[index], (compute_dense_vae_loss(parameters, full, batch, noise) - loss) / kStep,
                1e-3)
        << index;
    parameters[index] = original;
  }
}

TEST(Vae, IsIndependentOfThreadCountAndCancellable) {
  const CsrMatrix columns = make_random_interactions(70, 30, 0.3F, Random(1));
  std::array<DenseMatrix, 2> vectors;
  for (const int threads : {1, 2})
    run_with_threads(threads,
                     [&] { vectors[threads - 1] = train_vae_embeddings(columns, HUGE_VAL, {}, Random(3)); });
  EXPECT_TRUE(vectors[0].values() == vectors[1].values());
  const Callbacks stop{.should_stop = [] { return true; }};
  EXPECT_THROW(train_vae_embeddings(columns, HUGE_VAL, stop, Random(3)), Cancelled);
  EXPECT_EQ(train_vae_embeddings(columns, 0, {}, Random(3)).rows(), 70U);
}

}  // namespace
}  // namespace tpgr::testing

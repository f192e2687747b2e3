/// @file
/// Trains a model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tpgr/data.h"
#include "tpgr/model.h"
#include "tpgr/progress.h"

namespace tpgr {

/// The result of `train`.
struct TrainResult {
  Model model;  ///< The trained model.
  /// The metrics on held-out users. Empty if the log has too few users.
  std::optional<Evaluation> evaluation;
  std::string stopped;             ///< "converged", "budget", "time-limit", "interrupted" or "diverged".
  bool resumed = false;            ///< Whether training resumed from a checkpoint.
  std::vector<std::string> notes;  ///< Warnings.
};

/// Trains a model on `data`.
///
/// If `checkpoint` is given, progress is saved there every minute and when training is stopped. A later call
/// with the same data and options resumes from it and gives the same model as an uninterrupted run. The
/// caller removes the file after saving the model.
/// @throws InputError for invalid options, or if training diverges before its first improvement.
/// @throws Cancelled if `callbacks` stop it before there is a model.
TrainResult train(const Data& data, const TrainOptions& options = {}, const Callbacks& callbacks = {},
                  const std::filesystem::path& checkpoint = {});

}  // namespace tpgr

// The table of model types. To add one, implement Policy and Trainer, add a row in presets.cpp, and add its
// name to the choices of TrainOptions::preset.
#pragma once

#include "evaluation/trainer.h"
#include "model/model_state.h"

namespace tpgr {

inline constexpr std::string_view kPaperPreset = "paper";

struct PresetTrainer {
  std::shared_ptr<Trainer> trainer;
  std::function<void(ModelState&)> store_policy;  ///< Sets the model's policy to the trainer's current one.
};

struct Preset {
  std::string_view name;  ///< Also the policy's section in the model file.
  bool is_updatable;      ///< Whether it supports `update`, and so can start without a log.
  void (*read_policy)(ArchiveReader& archive, std::string_view section, ModelState& model);
  PresetTrainer (*make_trainer)(const TrainingJob& job);
};

/// Throws InputError for an unknown `name`.
const Preset& get_preset(std::string_view name);

}  // namespace tpgr

#include "model/presets.h"

#include <fmt/format.h>

#include "models/tpgr/paper_policy.h"
#include "models/tpgr/paper_trainer.h"
#include "models/two_stage/training/two_stage_trainer.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

void read_two_stage_policy(ArchiveReader& archive, std::string_view section, ModelState& model) {
  const auto policy = std::make_shared<TwoStagePolicy>();
  archive(section, *policy);
  archive.require(std::ranges::equal(policy->item_topics(), model.topics), "model.topics");
  model.set_policy(policy);
}

void read_paper_policy(ArchiveReader& archive, std::string_view section, ModelState& model) {
  const auto policy = std::make_shared<PaperPolicy>();
  archive(section, *policy);
  model.policy = policy;
}

PresetTrainer make_default_preset_trainer(const TrainingJob& job) {
  const std::shared_ptr trainer = make_two_stage_trainer(job);
  return {trainer, [trainer](ModelState& model) {
            model.set_policy(trainer->get_two_stage_policy());
            model.content_neighbors = Array<ContentNeighbor>(trainer->get_content_neighbors());
          }};
}

PresetTrainer make_paper_preset_trainer(const TrainingJob& job) {
  const std::shared_ptr trainer = make_paper_trainer(job);
  return {trainer, [trainer](ModelState& model) { model.policy = trainer->policy(); }};
}

constexpr std::array kPresets{Preset{"default", true, read_two_stage_policy, make_default_preset_trainer},
                              Preset{kPaperPreset, false, read_paper_policy, make_paper_preset_trainer}};

}  // namespace

const Preset& get_preset(std::string_view name) {
  const auto* preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset == kPresets.end()) throw InputError(fmt::format("unknown preset {:?}", name));
  return *preset;
}

}  // namespace tpgr

#include "nn/checkpoint.h"

#include <sstream>

#include "base/archive.h"
#include "tpgr/error.h"

namespace tpgr {

constexpr ArchiveFormat kCheckpointFormat{"TPGRCKPT", 1, "checkpoint"};

Checkpoint::Checkpoint(std::filesystem::path path, std::uint64_t fingerprint, bool force)
    : path_(std::move(path)), fingerprint_(fingerprint) {
  // The file will be overwritten, and removed when training ends.
  check_replaceable(path_, kCheckpointFormat.magic, kCheckpointFormat.description, force);
  try {
    ArchiveReader archive(path_, kCheckpointFormat);
    std::uint64_t stored_fingerprint = 0;
    std::string names;
    archive("fingerprint", stored_fingerprint);
    archive("stages", names);
    if (stored_fingerprint != fingerprint) return;
    std::istringstream lines(names);
    for (std::string name; std::getline(lines, name);) archive(name, stages_[name]);
    resumed_ = true;
  } catch (const InputError&) {
    stages_.clear();  // Training from scratch gives the same model.
  }
}

const StageState* Checkpoint::find(const std::string& stage) const {
  const auto found = stages_.find(stage);
  return found == stages_.end() ? nullptr : &found->second;
}

void Checkpoint::write() const {
  if (stages_.empty()) return;
  ArchiveWriter archive;
  std::string names;
  for (const auto& [name, state] : stages_) {
    archive(name, state);
    names += name + '\n';
  }
  archive("stages", names);
  archive("fingerprint", fingerprint_);
  archive.write(path_, kCheckpointFormat, FileAccess::kOwnerOnly);
}

}  // namespace tpgr

#pragma once

#include "base/archive.h"
#include "model/model_state.h"

namespace tpgr {

inline constexpr ArchiveFormat kModelFormat{
    .magic = "TPGRMODL", .version = 2, .description = "model file", .min_version = 1};

/// Adds the sections of a model file to `archive`.
void add_model(const ModelState& model, ArchiveWriter& archive);
/// Reads and validates a model file of any supported version.
std::shared_ptr<ModelState> read_model(ArchiveReader& archive);

}  // namespace tpgr

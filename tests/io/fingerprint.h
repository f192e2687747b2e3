#pragma once

#include "base/archive.h"
#include "io/read_dataset.h"

namespace tpgr {

/// Hashes every field that training reads.
inline std::uint64_t compute_dataset_fingerprint(const Dataset& data) {
  ArchiveWriter writer;
  writer("users", data.users);
  writer("catalog", data.catalog);
  writer("interactions", data.interactions);
  writer("times", data.times);
  writer("scale", data.scale);
  return writer.compute_fingerprint();
}

}  // namespace tpgr

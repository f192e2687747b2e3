#pragma once

#include "dataset/dataset.h"

namespace tpgr {

/// Returns synthetic ratings from 1 to 5. Each user rates three genres: high, medium and low. Titles have the
/// form "Jazz 7".
Dataset make_demo_dataset();

}  // namespace tpgr

/// @file
/// Includes the whole public API.
#pragma once

#include "tpgr/compare.h"
#include "tpgr/environment.h"
#include "tpgr/error.h"
#include "tpgr/interrupt.h"
#include "tpgr/model_destination.h"
#include "tpgr/off_policy.h"
#include "tpgr/reports.h"
#include "tpgr/simulator.h"
#include "tpgr/train.h"
#include "tpgr/update.h"

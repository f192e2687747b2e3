/// @file
/// Formats results as the command line prints them.
#pragma once

#include <string>
#include <string_view>

#include "tpgr/off_policy.h"
#include "tpgr/train.h"
#include "tpgr/update.h"

namespace tpgr {

/// @name Text
/// Each function returns a human-readable report.
/// @{
std::string as_text(const DataSummary& summary);
std::string as_text(const Evaluation& evaluation);
std::string as_text(const ModelInfo& info);
std::string as_text(const TrainResult& result);
std::string as_text(const UpdateResult& result);
std::string as_text(const OffPolicyEstimates& estimates);
std::string as_text(const LogEvaluation& evaluation);
std::string as_text(const Verdict& verdict);
/// Returns one line without a newline.
std::string as_text(const Progress& progress);
/// @}

/// @name JSON
/// Each function returns one JSON object.
/// @{
std::string as_json(const DataSummary& summary);
std::string as_json(const Evaluation& evaluation);
std::string as_json(const ModelInfo& info);
std::string as_json(const TrainResult& result, const DataSummary& data, double seconds);
std::string as_json(const UpdateResult& result);
std::string as_json(const OffPolicyEstimates& estimates);
std::string as_json(const LogEvaluation& evaluation);
std::string as_json(const Verdict& verdict);
/// @}

/// Returns `text` as a quoted JSON string.
std::string json_string(std::string_view text);

}  // namespace tpgr

// A tiny data set, and models trained on it. Its items are i0 to i39, and its ratings are 1 to 5.
#pragma once

#include <string>

#include "tpgr/train.h"

namespace tpgr::fuzz::sample_data {

inline constexpr size_t kItemCount = 40;

std::string make_ratings_csv(size_t users);
/// Returns the titles and genres of `count` items, starting at index `first`.
std::string make_items_csv(size_t first, size_t count);
std::string make_vectors_csv(size_t count);
std::string make_paths_csv();
std::string make_decisions_csv();

/// Trains with a minimal budget, so that the fuzzer starts quickly.
Model train_model(TrainOptions options = {}, const ReadOptions& reading = {});

}  // namespace tpgr::fuzz::sample_data

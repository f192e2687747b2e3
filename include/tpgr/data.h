/// @file
/// Reads interaction logs for training.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "tpgr/read_options.h"

namespace tpgr {

class RawEvents;
struct Dataset;

/// An interaction log and its item catalog, ready for training. Copies share their content.
class Data {
 public:
  /// Reads a log.
  /// @param log The interactions. It may be empty if `items` is given; the model then starts untrained and
  ///   learns from its decision log.
  /// @param options How to parse both inputs.
  /// @param items An optional item file with ids, titles and attributes. A MovieLens archive supplies its
  ///   own.
  /// @param threads The maximum number of threads. 0 uses every core.
  /// @throws InputError if an input is missing or malformed.
  static Data read(const Source& log, const ReadOptions& options = {}, const Source& items = {},
                   int threads = 0);
  /// Returns the summary that `read` would give, using less time and memory.
  static DataSummary inspect(const Source& log, const ReadOptions& options = {});
  /// Returns synthetic ratings from 1 to 5 of titles in 12 genres.
  static Data demo();

  /// Returns a copy without the items that occur only in the item file.
  Data logged_items_only() const;

  /// Returns the counts and the detected format.
  const DataSummary& summary() const;
  /// Internal.
  const Dataset& dataset() const { return *dataset_; }
  /// Internal. Null unless the data was read from a log.
  const RawEvents* raw_events() const { return raw_events_.get(); }

 private:
  explicit Data(std::shared_ptr<const Dataset> dataset, std::shared_ptr<const RawEvents> raw_events = nullptr)
      : dataset_(std::move(dataset)), raw_events_(std::move(raw_events)) {}

  std::shared_ptr<const Dataset> dataset_;
  std::shared_ptr<const RawEvents> raw_events_;
};

/// Returns whether the ids in `users`, read from `log`, are integers as defined by ModelInfo::integer_ids.
bool are_integer_users(std::span<const std::string> users, const Source& log,
                       const ReadOptions& options = {});

}  // namespace tpgr

/// @file
/// Parsing options and the summary of a parsed log. See docs/data.md.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpgr/option.h"

namespace tpgr {

/// How a log is parsed. By default, the format is detected from the content.
struct ReadOptions {
  std::string feedback = "auto";  ///< "auto", "ratings", "likes" or "counts".
  std::string scale;              ///< `LOW:HIGH`, the ratings that map to rewards -1 and 1.
  std::string events;             ///< The reward of each event type, such as `view=0.1,buy=1`.
  std::string unrated;            ///< A value that marks a missing rating.
  std::string columns;            ///< The column mapping, such as `user=1,item=sku`.
  std::string header = "auto";    ///< Whether there is a header row: "auto", "yes" or "no".
  std::string decimal = "auto";   ///< The decimal separator: "auto", "point" or "comma".
  std::string time_format;        ///< A strptime format.
  bool skip_bad_rows = false;     ///< Whether malformed rows are skipped instead of causing an error.
  std::string encoding;           ///< The character encoding. Empty means UTF-8.
  std::string layout = "auto";    ///< "auto", "rows", "sequences", "baskets" or "matrix".
  std::string item_columns;       ///< The column mapping of item files and id files, such as `id=2,title=4`.
  std::string context_columns;  ///< The columns of the log that describe the request, such as `device,hour`.

  /// Calls `visit(option, field)` for each option.
  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{.name = "feedback",
                 .help = "Type of feedback in the value column",
                 .choices = "auto|ratings|likes|counts"},
          self.feedback);
    visit(Option{.name = "scale", .help = "LOW:HIGH, the ratings that map to rewards -1 and 1"}, self.scale);
    visit(Option{.name = "events", .help = "Reward of each event type, such as view=0.1,cart=0.5,buy=1"},
          self.events);
    visit(Option{.name = "unrated", .help = "Value that marks a missing rating, such as 0"}, self.unrated);
    visit(Option{.name = "columns",
                 .help = "Column mapping by name or number, such as user=1,item=sku,value=3,time=none",
                 .recorded = false},
          self.columns);
    visit(Option{.name = "header",
                 .help = "Whether the first row is a header",
                 .choices = "auto|yes|no",
                 .recorded = false},
          self.header);
    visit(Option{.name = "decimal",
                 .help = "Decimal separator; the other character is the thousands separator",
                 .choices = "auto|point|comma",
                 .recorded = false},
          self.decimal);
    visit(Option{.name = "time-format",
                 .help = "strptime format of timestamps that are neither Unix time nor ISO 8601",
                 .recorded = false},
          self.time_format);
    visit(Option{.name = "skip-bad-rows", .help = "Skip and count malformed rows instead of failing"},
          self.skip_bad_rows);
    visit(Option{.name = "encoding",
                 .help = "Character encoding of the files, such as windows-1252 or utf-16; default: UTF-8",
                 .recorded = false},
          self.encoding);
    visit(Option{.name = "layout",
                 .help = "Content of each line: one interaction, a user's sequence, a basket or a matrix row",
                 .choices = "auto|rows|sequences|baskets|matrix",
                 .recorded = false},
          self.layout);
    visit(Option{.name = "item-columns",
                 .help = "Column mapping of item files and id files, such as id=2,title=4,header=yes",
                 .recorded = false},
          self.item_columns);
    visit(Option{.name = "context-columns",
                 .help = "Columns of the log that describe the request, such as device,hour",
                 .recorded = false},
          self.context_columns);
  }
};

/// The counts and the detected format of a log.
struct DataSummary {
  std::uint64_t rows = 0;               ///< The number of rows used, before merging repeated user-item pairs.
  std::uint64_t users = 0;              ///< The number of users.
  std::uint64_t items = 0;              ///< The number of items.
  std::uint64_t repeated_pairs = 0;     ///< The number of rows merged into an earlier row of the same pair.
  std::uint64_t skipped_rows = 0;       ///< The number of malformed rows skipped.
  std::uint64_t rows_without_user = 0;  ///< The number of rows dropped for lack of a user id.
  std::string separator;           ///< The delimiter's name, such as "comma"; "none" for a table in memory.
  bool has_header = false;         ///< Whether the first row is a header.
  bool has_times = false;          ///< Whether the rows have timestamps.
  std::string columns;             ///< The column mapping, such as "user=userId, item=movieId".
  std::string feedback;            ///< "ratings", "likes", "counts" or "events".
  std::string rewards;             ///< A description of the mapping from feedback values to rewards.
  std::vector<std::string> notes;  ///< Warnings.
  std::vector<std::string> files;  ///< A description of each file's format.
};

}  // namespace tpgr

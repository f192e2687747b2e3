// An export has one row per impression. Every other record that affects a history gets a row of another type,
// so the export is lossless and does not depend on how a model merges repeated feedback.
#include <fmt/compile.h>

#include "base/files.h"
#include "dataset/limits.h"
#include "decision_log/readers/decision_columns.h"
#include "decision_log/readers/read_state.h"
#include "decision_log/sessions.h"
#include "tpgr/cell_writer.h"

namespace tpgr {
namespace {

/// Quoting may double a cell's size, and the whole row must fit in kMaxRowBytes.
constexpr size_t kMaxRequestCellBytes = kMaxRowBytes / 2 - (16 << 10);
/// The start of the header in every release, which identifies an export.
constexpr std::string_view kExportSignature =
    "session,decision,time,position,item,rating,propensity,waiting,settled,type,request";

class LogExporter {
 public:
  LogExporter(StoredRecords& stored, const LogOptions& window)
      : stored_(stored), window_(window), matcher_(stored) {
    for (size_t index = 0; index < stored.requests.size(); ++index)
      is_stateless_.push_back(decode_request(stored.requests[index]).request.history.has_value());
  }

  std::vector<std::string> run(const std::function<void(std::string_view)>& write) {
    constexpr size_t kChunkBytes = 1 << 20;
    text_.assign(kExportSignature).append(",occurred\n");
    for (const Record& record : stored_.control) {
      cells_.add_id(text_ += ",,,,", record.feedback.item);
      text_.append(",,,,,").append(kRecordKindNames[record.kind]).append(",,\n");
    }
    const Groups<std::uint32_t> streams = stored_.group_by_stream();
    for (const std::uint32_t stream : sort_sessions(stored_, streams, window_)) {
      session_.clear();
      if (stored_.streams[stream].starts_with("s:"))
        cells_.add_id(session_, stored_.streams[stream].substr(2));
      write_stream(get_group(streams, stream));
      if (text_.size() >= kChunkBytes) write(std::exchange(text_, {}));
    }
    write(text_);

    std::vector<std::string> notes = stored_.notes;
    if (extra_row_count_ + stored_.control.size() > 0) {
      notes.push_back(
          fmt::format("rows for events, late or repeated feedback and hiding: {}; other programs "
                      "should keep only the types shown and revised",
                      extra_row_count_ + stored_.control.size()));
    }
    if (cells_.defused_an_id())
      notes.emplace_back("ids that a spreadsheet would run as formulas have a leading apostrophe");
    return notes;
  }

 private:
  struct MergedFeedback {
    double rating = NAN;      ///< The latest rating.
    bool is_revised = false;  ///< Whether the ratings need their own rows.
  };

  bool is_stateless(std::uint32_t slate) const {
    return stored_.slates[slate].request != kNone && is_stateless_[stored_.slates[slate].request];
  }

  /// A rating goes in its impression's row if it is the only one and moving it there changes no history.
  void collect_feedback(std::span<const std::uint32_t> records) {
    matcher_.start_stream();
    if (!feedback_.empty()) feedback_ = decltype(feedback_)();
    targets_.assign(records.size(), {});
    last_slate_ = kNone;
    for (const std::uint32_t index : records) {
      if (stored_.records[index].is_decision()) last_slate_ = stored_.records[index].index;
    }
    std::uint32_t current_slate = kNone;  // The latest slate, while only its own feedback has followed it.
    for (size_t offset = 0; offset < records.size(); ++offset) {
      const StoredRecord& record = stored_.records[records[offset]];
      if (record.is_decision()) {
        matcher_.add(record);
        current_slate = is_stateless(record.index) ? kNone : record.index;
        continue;
      }
      if (record.kind == Record::kFeedback) targets_[offset] = matcher_.find(record);
      const auto [slate, impression] = targets_[offset];
      if (slate != current_slate) current_slate = kNone;
      if (slate == kNone || std::isnan(record.rating)) continue;
      MergedFeedback& feedback = feedback_[impression];
      feedback = {record.rating,
                  !std::isnan(feedback.rating) || (slate != current_slate && slate != last_slate_)};
    }
  }

  void write_stream(std::span<const std::uint32_t> records) {
    collect_feedback(records);
    time_ = 0;
    for (size_t offset = 0; offset < records.size(); ++offset) {
      const StoredRecord& record = stored_.records[records[offset]];
      time_ = std::max(time_, record.time);  // Redis's clock may step back.
      if (record.is_decision()) {
        write_slate(record);
        continue;
      }
      const auto [slate, impression] = targets_[offset];
      // A null rating changes the history only if the slate was stateless, and so is not in the history.
      const bool is_needed =
          slate == kNone || (std::isnan(record.rating) ? is_stateless(slate) && slate != last_slate_
                                                       : feedback_[impression].is_revised);
      if (!is_needed) continue;
      ++extra_row_count_;
      write_row_prefix(slate == kNone ? nullptr : &record, 0, record.index, record.rating);
      const RowType type = record.kind == Record::kEvent ? RowType::kEvent : RowType::kFeedback;
      text_.append(",,,").append(get_type_name(type)).append(",");
      write_row_suffix(record.event_time);
    }
  }

  void write_slate(const StoredRecord& decision) {
    const StoredSlate& slate = stored_.slates[decision.index];
    std::string_view request =
        slate.request == kNone || slate.impression_count == 0 ? "" : stored_.requests[slate.request];
    if (request.size() > kMaxRequestCellBytes) write_request_rows(std::exchange(request, ""));
    for (size_t position = 0; position < slate.impression_count; ++position) {
      const LoggedImpression& impression = stored_.get_impressions(slate)[position];
      const auto found = feedback_.find(slate.first_impression + position);
      const MergedFeedback feedback = found == feedback_.end() ? MergedFeedback() : found->second;
      write_row_prefix(&decision, position + 1, impression.item, feedback.rating);
      write_number(impression.probability);
      text_ += std::isinf(slate.finalized_at) ? "1," : "0,";
      write_number(slate.finalized_at);
      text_.append(get_type_name(feedback.is_revised ? RowType::kRevised : RowType::kShown)).append(",");
      if (position == 0) CellWriter::add_title(text_, request);
      write_row_suffix(decision.event_time);
    }
  }

  void write_request_rows(std::string_view request) {
    while (!request.empty()) {
      size_t size = std::min(request.size(), kMaxRequestCellBytes);
      while (size < request.size() && (request[size] & 0xC0) == 0x80) --size;  // To a UTF-8 boundary.
      text_.append(session_).append(",,,,,,,,,").append(get_type_name(RowType::kRequest)).append(",");
      CellWriter::add_title(text_, request.substr(0, size));
      write_row_suffix(kNoTime);
      request.remove_prefix(size);
    }
  }

  /// Writes the cells up to the rating, and the following comma. A `position` of 0 leaves its cell empty.
  void write_row_prefix(const StoredRecord* decision, size_t position, std::uint32_t item, double rating) {
    text_.append(session_).append(",");
    // The prefix stops spreadsheets and data frames from parsing an id such as 12e4 as a number.
    if (decision != nullptr) fmt::format_to(std::back_inserter(text_), FMT_COMPILE("d{:016x}"), decision->id);
    text_ += ',';
    write_number(to_seconds(time_));
    write_number(position > 0 ? static_cast<double>(position) : NAN);
    cells_.add_id(text_, stored_.items[item]);
    text_ += ',';
    write_number(rating);
  }

  /// Ends the row after its `request` cell.
  void write_row_suffix(double event_time) {
    text_ += ',';
    write_number(event_time);
    text_.back() = '\n';
  }

  /// Writes a cell and the following comma. The cell is empty unless `number` is finite.
  void write_number(double number) {
    std::array<char, 32> digits;
    if (std::isfinite(number))
      text_.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), number));
    text_ += ',';
  }

  static std::string_view get_type_name(RowType type) { return kRowTypeNames[static_cast<size_t>(type)]; }

  const StoredRecords& stored_;
  const LogOptions& window_;
  std::vector<bool> is_stateless_;  // Per request.
  CellWriter cells_;
  std::string text_;
  size_t extra_row_count_ = 0;
  // The state of the current stream.
  FeedbackMatcher matcher_;
  std::vector<FeedbackMatcher::Target> targets_;                // Per record.
  std::unordered_map<std::uint64_t, MergedFeedback> feedback_;  // By impression index.
  std::uint32_t last_slate_ = kNone;
  std::string session_;
  Microseconds time_ = 0;
};

}  // namespace

std::vector<std::string> export_log(const std::string& state, const LogOptions& options,
                                    const std::function<void(std::string_view)>& write) {
  check_options(options);
  StoredRecords stored = read_state(state, options);
  return LogExporter(stored, options).run(write);
}

std::vector<std::string> save_log(const std::string& state, const LogOptions& options,
                                  const std::filesystem::path& path, bool force) {
  if (is_service_state(path))
    throw InputError(fmt::format("{}: the output path names a service's state; give a file such as log.csv",
                                 path.string()));
  check_replaceable(path, kExportSignature, "decision log from export_log", force);
  std::vector<std::string> chunks;
  auto notes = export_log(state, options, [&](std::string_view chunk) { chunks.emplace_back(chunk); });
  write_atomically(path, std::vector<std::string_view>(chunks.begin(), chunks.end()), FileAccess::kOwnerOnly);
  return notes;
}

}  // namespace tpgr

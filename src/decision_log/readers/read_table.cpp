// Parses a table of decisions, and converts its rows into the records that a service would have written.
#include "decision_log/readers/read_table.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <numeric>
#include <unordered_set>

#include "dataset/cell_escaping.h"
#include "dataset/limits.h"
#include "decision_log/readers/decision_columns.h"
#include "decision_log/sessions.h"
#include "io/formats/open_files.h"
#include "io/formats/parquet_source.h"
#include "io/items/item_cell_decoder.h"
#include "io/tables/json_table.h"
#include "io/tables/memory_table.h"
#include "io/tables/text_table.h"

namespace tpgr {
namespace {

struct DecisionRow {
  Microseconds time;  ///< The row index if the table has no time column.
  double event_time;  ///< As in StoredRecord.
  double probability;
  double value;         ///< NaN for none.
  double finalized_at;  ///< As in LoggedDecision.
  float position;
  std::uint32_t stream;
  std::uint32_t decision;  ///< The index of the decision's first row.
  std::uint32_t item;
  std::uint32_t request;
  RowType type;

  bool is_impression() const { return type <= RowType::kRevised; }
};

/// Returns row indices sorted by stream, time and file order. A slate's rows are grouped at its first row.
std::vector<std::uint32_t> sort_decision_rows(Array<DecisionRow>& rows) {
  std::vector<std::uint32_t> anchor_rows(rows.size());
  std::vector<std::uint32_t> first_rows(rows.size(), kNone);
  for (std::uint32_t index = 0; index < rows.size(); ++index) {
    DecisionRow& row = rows[index];
    if (row.is_impression() && first_rows[row.decision] == kNone) first_rows[row.decision] = index;
    anchor_rows[index] = row.is_impression() ? first_rows[row.decision] : index;
    row.time = rows[anchor_rows[index]].time;
  }
  std::vector<std::uint32_t> order(rows.size());
  std::ranges::iota(order, 0);
  const auto key = [&](std::uint32_t index) {
    return std::tuple(rows[index].stream, rows[index].time, anchor_rows[index], rows[index].position, index);
  };
  if (!std::ranges::is_sorted(order, {}, key)) std::ranges::sort(order, {}, key);
  return order;
}

void add_record(const DecisionRow& row, Record::Kind kind, std::uint32_t index, StoredRecords& stored) {
  stored.records.push_back({row.time, row.decision, row.value, index, kind, row.event_time});
  stored.record_streams.push_back(row.stream);
}

void add_records(Array<DecisionRow> rows, StoredRecords& stored) {
  std::uint32_t current_decision = kNone;
  for (const std::uint32_t index : sort_decision_rows(rows)) {
    const DecisionRow& row = rows[index];
    if (!row.is_impression()) {
      add_record(row, row.type == RowType::kEvent ? Record::kEvent : Record::kFeedback, row.item, stored);
      continue;
    }
    if (std::exchange(current_decision, row.decision) != row.decision) {
      add_record(row, Record::kDecision, stored.slates.size(), stored);
      stored.slates.push_back({.first_impression = stored.impressions.size()});
    }
    StoredSlate& slate = stored.slates[stored.slates.size() - 1];
    ++slate.impression_count;
    if (slate.request == kNone) slate.request = row.request;
    slate.finalized_at_without_timeout = slate.finalized_at = std::max(slate.finalized_at, row.finalized_at);
    const bool is_rated = row.type == RowType::kShown && !std::isnan(row.value);
    // A third-party row is one event with its value. In an export, the value was feedback on the impression.
    stored.impressions.push_back(
        {row.item, is_rated && stored.is_third_party ? static_cast<float>(row.value) : kNoValue,
         row.probability});
    if (is_rated && !stored.is_third_party) add_record(row, Record::kFeedback, row.item, stored);
  }
}

bool is_blank(std::string_view cell) {
  return cell.empty() || ((cell[0] < '0' || cell[0] > '9') && is_null_literal(cell));
}

/// Parses in double precision. These columns never have thousands separators, so a comma is a decimal point.
double parse_double(std::string_view cell, std::string_view column_name) {
  if (const auto number = parse_number(cell)) return *number;
  std::string normalized(cell);
  std::ranges::replace(normalized, ',', '.');
  if (const auto number = parse_number(normalized)) return *number;
  throw InputError(fmt::format("{} {} is not a number", column_name, quote_excerpt(cell)));
}

bool parse_waiting_cell(std::string_view cell) {
  if (is_blank(cell)) return false;
  const std::string word = to_lower(cell);
  if (parse_number(word) == 0 || word == "false" || word == "no") return false;
  if (parse_number(word) == 1 || word == "true" || word == "yes") return true;
  throw InputError(fmt::format("waiting {} is neither 1 nor 0", quote_excerpt(cell)));
}

template <class AnyTable>
class DecisionRowReader {
 public:
  DecisionRowReader(const AnyTable& table, const Catalog& catalog, RewardScale scale,
                    std::span<const std::string> context_keys, const ReadOptions& options,
                    StoredRecords& stored)
      : table_(table),
        scale_(std::move(scale)),
        options_(options),
        stored_(stored),
        columns_(choose_decision_columns(table, options, context_keys, stored.notes)),
        value_column_name_(table.header().empty() ? "value" : table.get_column_name(columns_.value)),
        decimal_(options.decimal == "point"   ? DecimalSeparator::kPoint
                 : options.decimal == "comma" ? DecimalSeparator::kComma
                                              : detect_decimal_separator(table.get_sample(columns_.value))),
        item_decoder_(table, columns_.item, catalog.ids) {
    scale_.is_inferred = false;  // Rejects ratings outside the scale instead of clamping them.
  }

  /// Returns the rows in file order.
  Array<DecisionRow> read() && {
    stored_.is_third_party = !columns_.is_export();
    stored_.name = table_.name();
    size_t skipped_count = 0;
    std::string first_error;
    for (size_t next = 0; next != table_.end();) {
      Reader row(table_, next, table_.find_chunk_end(next));
      const auto format_error = [&](const InputError& error) {
        return fmt::format("{}: {}", table_.format_location(row.row_start()), error.what());
      };
      while (row.next()) {
        try {
          add_row(row);
        } catch (const FatalCellError& error) {
          throw InputError(format_error(error));
        } catch (const InputError& error) {
          if (!options_.skip_bad_rows)
            throw InputError(format_error(error) + "; fix the row or pass " + format_switch("skip-bad-rows"));
          if (skipped_count++ == 0) first_error = format_error(error);
        }
      }
      next = row.position();
    }
    if (skipped_count > 0)
      stored_.notes.push_back(
          fmt::format("skipped {} bad row(s); the first is {}", skipped_count, first_error));
    return std::move(rows_);
  }

 private:
  using Reader = typename AnyTable::Reader;

  static std::string_view get_cell(const Reader& row, size_t column) {
    return column == kNone ? "" : trim(row.cell(column));
  }

  /// The service accepts longer ids than data files do, so the ids of an export are not checked. Session and
  /// decision ids only group rows, so they are not unescaped.
  std::string_view read_id(const Reader& row, size_t column, std::string_view column_name) const {
    if (column == kNone || row.is_missing(column)) return "";
    if (!columns_.is_export()) check_id(row.id(column), column_name);
    return row.id(column);
  }

  void add_row(const Reader& row) {
    row.check(std::max(columns_.item, columns_.propensity) + 1, table_.width());
    const RowType type = read_type(row);
    if (type == RowType::kRequest) {
      const std::string_view chunk = columns_.request == kNone ? "" : row.cell(columns_.request);
      pending_request_ += unescape_cell(chunk).value_or(std::string(chunk));
      return;
    }
    const std::string_view item = read_item(row);
    if (type == RowType::kHide || type == RowType::kUnhide) {
      return stored_.control.push_back({.kind = type == RowType::kHide ? Record::kHide : Record::kUnhide,
                                        .feedback = {std::string(item)}});
    }
    const std::string_view propensity = get_cell(row, columns_.propensity);
    const std::string_view position = get_cell(row, columns_.position);
    const Microseconds time = read_time(row);
    DecisionRow parsed{.time = time,
                       .event_time = read_event_time(row, time),
                       .probability = is_blank(propensity) ? NAN : parse_double(propensity, "propensity"),
                       .value = read_value(row),
                       .finalized_at = read_finalization_time(row),
                       .position = is_blank(position)
                                       ? HUGE_VALF
                                       : row.value(columns_.position, DecimalSeparator::kPoint, "position"),
                       .request = columns_.is_export() ? read_request(row) : read_context(row),
                       .type = type};
    intern_ids(read_id(row, columns_.session, "session"), read_id(row, columns_.decision, "decision"), item,
               parsed);
    rows_.push_back(parsed);
  }

  RowType read_type(const Reader& row) const {
    if (!columns_.is_export()) return RowType::kShown;
    const std::string_view word = get_cell(row, columns_.type);
    const auto* const found = std::ranges::find(kRowTypeNames, word);
    if (found == kRowTypeNames.end())
      throw InputError(fmt::format("type {} is unknown", quote_excerpt(word)));
    return static_cast<RowType>(found - kRowTypeNames.begin());
  }

  std::string_view read_item(const Reader& row) {
    const std::string_view cell = read_id(row, columns_.item, "item");
    if (cell.empty()) check_id(cell, "item");
    return columns_.is_export() ? item_decoder_.decode_cell(cell) : cell;
  }

  Microseconds read_time(const Reader& row) const {
    if (columns_.time == kNone) return static_cast<Microseconds>(rows_.size());
    try {
      return to_microseconds(row.time(columns_.time, options_.time_format));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} (see {}, or {})", error.what(), format_option("time-format"),
                                   format_option("columns", "time=none")));
    }
  }

  double read_event_time(const Reader& row, Microseconds time) const {
    if (columns_.occurred == kNone) return columns_.time == kNone ? kNoTime : to_seconds(time);
    const std::string_view cell = get_cell(row, columns_.occurred);
    return is_blank(cell) ? kNoTime : parse_double(cell, "occurred");
  }

  double read_value(const Reader& row) const {
    const std::string_view cell = get_cell(row, columns_.value);
    if (is_blank(cell)) return NAN;
    // The service has already accepted these values, possibly for another model's scale.
    if (columns_.is_export()) return parse_double(cell, value_column_name_);
    const float value = row.value(columns_.value, decimal_, value_column_name_);
    try {
      scale_.check(value);
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{} (values are on the model's scale, and empty for no feedback)", error.what()));
    }
    return value;
  }

  double read_finalization_time(const Reader& row) const {
    if (parse_waiting_cell(get_cell(row, columns_.waiting))) return HUGE_VAL;
    const std::string_view cell = get_cell(row, columns_.settled);
    return is_blank(cell) ? 0 : parse_double(cell, "settled");
  }

  std::uint32_t read_request(const Reader& row) {
    const std::string joined = std::exchange(pending_request_, {});
    const std::string_view json = joined.empty() ? get_cell(row, columns_.request) : joined;
    if (is_blank(json)) return kNone;
    if (stored_.requests.find(json) == kNone) decode_request(json);  // Validates it while the line is known.
    return stored_.requests.intern(json);
  }

  /// Returns the index of a request that has only the row's context, or kNone if every value is missing.
  std::uint32_t read_context(const Reader& row) {
    Context context;
    for (const auto& [key, column] : columns_.context) {
      const std::string_view value = get_cell(row, column);
      if (!value.empty() && value.size() <= kMaxContextValueBytes) context.emplace(key, value);
    }
    return context.empty() ? kNone : stored_.requests.intern(encode_context_request(context));
  }

  /// Uses the service's stream names, and "r:ROW" for a row without a session or decision.
  void intern_ids(std::string_view session, std::string_view decision, std::string_view item,
                  DecisionRow& parsed) {
    parsed.item = stored_.items.intern(item);
    if (!session.empty()) {
      key_.assign("s:").append(session);
    } else if (!decision.empty()) {
      key_.assign("d:").append(decision);
    } else {
      key_.assign("r:").append(std::to_string(rows_.size()));
    }
    parsed.stream = stored_.streams.intern(key_);
    parsed.decision = rows_.size();
    if (decision.empty()) return;

    const std::uint32_t index = decisions_.intern(key_.append(1, '\0').append(decision));
    if (index == first_rows_.size()) first_rows_.push_back(parsed.decision);
    parsed.decision = first_rows_[index];
    if (parsed.is_impression() && !seen_impressions_.insert(std::uint64_t{index} << 32 | parsed.item).second)
      throw InputError(
          fmt::format("item {} occurs twice in decision {}", quote_excerpt(item), quote_excerpt(decision)));
  }

  const AnyTable& table_;
  RewardScale scale_;
  const ReadOptions& options_;
  StoredRecords& stored_;
  DecisionColumns columns_;
  std::string value_column_name_;
  DecimalSeparator decimal_;
  ItemCellDecoder item_decoder_;
  std::string pending_request_;  // From the `request` rows above the current row.
  Array<DecisionRow> rows_;
  IdTable decisions_;
  std::vector<std::uint32_t> first_rows_;  // Per entry of `decisions_`.
  std::unordered_set<std::uint64_t> seen_impressions_;
  std::string key_;
};

/// Hashes the parsed content, so that the result does not depend on the file format.
std::uint64_t compute_content_hash(const DecisionTable& log) {
  std::uint64_t hash =
      XXH3_64bits(log.session_offsets.data(), log.session_offsets.size() * sizeof(std::uint64_t));
  for (const LoggedImpression& impression : log.impressions) {
    const std::array<double, 2> numbers{impression.value, impression.probability};
    const std::string_view item = log.items[impression.item];
    hash =
        XXH3_64bits_withSeed(item.data(), item.size(), XXH3_64bits_withSeed(&numbers, sizeof numbers, hash));
  }
  return hash | 1;  // 0 is reserved for a service's log.
}

}  // namespace

DecisionTable read_decision_table(const Source& source, const Catalog& catalog, const RewardScale& scale,
                                  std::span<const std::string> context_keys, const LogOptions& window,
                                  const ReadOptions& options) {
  StoredRecords stored;
  Array<DecisionRow> rows;
  const auto read_rows = [&](const auto& table) {
    rows = DecisionRowReader(table, catalog, scale, context_keys, options, stored).read();
  };
  if (const Source resolved = resolve_parquet(source, "data"); resolved.frame() != nullptr) {
    read_rows(MemoryTable(resolved));
  } else {
    TextFile file = open_text(source.in_encoding(options.encoding), MemberKind::kOther);
    const TableOptions table_options = make_decision_table_options(options);
    const std::shared_ptr<const MappedFile> mapping = file.get_mapping();
    read_and_verify(mapping.get(), [&] {
      if (JsonTable::matches_format(file.text())) return read_rows(JsonTable(std::move(file), table_options));
      read_rows(TextTable(std::move(file), table_options));
    });
  }
  add_records(std::move(rows), stored);
  const bool is_export = !stored.is_third_party;
  DecisionTable log = build_decision_table(std::move(stored), scale, is_export ? window : LogOptions());
  if (!is_export) log.table_hash = compute_content_hash(log);
  return log;
}

}  // namespace tpgr

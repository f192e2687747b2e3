#include "io/tables/table.h"

#include "dataset/limits.h"
#include "io/formats/open_files.h"
#include "io/formats/parquet_source.h"
#include "io/tables/json_table.h"
#include "io/tables/memory_table.h"
#include "io/tables/text_table.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

/// Validates and processes `row`. Returns the error of a bad row, without a location, or else nullopt.
std::optional<std::string> try_process_row(const Table& table, const RowCursor& row,
                                           const std::function<void(const Row&)>& process_row) {
  try {
    row.check(std::min<size_t>(2, table.width()), table.width());  // A single cell would be a footer.
    process_row(row);
    return {};
  } catch (const FatalCellError& error) {
    throw InputError(fmt::format("{}: {}", table.format_location(row.row_start()), error.what()));
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace

std::string Table::get_column_name(size_t column) const {
  return get_header_name(column).empty() ? std::to_string(column + 1) : std::string(header_[column]);
}

std::vector<std::string_view> Table::get_sample(size_t column) const {
  std::vector<std::string_view> cells = get_aligned_sample(column);
  std::erase(cells, "");
  return cells;
}

void Table::scan_rows(const std::function<bool(const RowCursor&)>& visit) const {
  // One cursor per chunk bounds the memory of the cells that a cursor owns.
  for (size_t position = 0; position < end();) {
    const std::unique_ptr<RowCursor> row = open_cursor(position, find_chunk_end(position));
    while (row->next()) {
      if (!visit(*row)) return;
    }
    position = row->position();
  }
  check_unchanged();
}

void Table::for_each_row(const std::function<void(const Row&)>& process_row) const {
  scan_rows([&](const RowCursor& row) {
    if (const auto error = try_process_row(*this, row, process_row))
      throw InputError(fmt::format("{}: {}; fix the row", format_location(row.row_start()), *error));
    return true;
  });
}

void Table::for_each_row(const std::function<void(const Row&)>& process_row, bool skip_bad_rows,
                         std::vector<std::string>& notes) const {
  BadRows bad_rows;
  scan_rows([&](const RowCursor& row) {
    const auto error = try_process_row(*this, row, process_row);
    ++(error ? bad_rows.count : bad_rows.good_count);
    if (error && bad_rows.count == 1)
      bad_rows.first_error = fmt::format("{}: {}", format_location(row.row_start()), *error);
    // Continue past the first error, to find out whether most rows are bad.
    return skip_bad_rows || bad_rows.count < kSampleRows;
  });
  bad_rows.check(skip_bad_rows, "check the separator, the quotes and the header");
  bad_rows.add_note(notes);
}

bool Table::any_row(const std::function<bool(const Row&)>& predicate) const {
  bool is_found = false;
  size_t bad_count = 0;
  scan_rows([&](const RowCursor& row) {
    try {
      row.check(0, width_);
      is_found = predicate(row);
    } catch (const InputError&) {
      ++bad_count;  // The main pass reports it.
    }
    return !is_found && bad_count < kSampleRows;
  });
  return is_found;
}

void Table::throw_error(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", name(), message));
}

void Table::check_width() const {
  if (width_ > kMaxColumns) throw_error("more than {} columns; remove the unused ones", kMaxColumns);
}

std::unique_ptr<const Table> open_table(const Source& source, const TableOptions& options,
                                        const std::string& parquet_role) {
  std::unique_ptr<const Table> table;
  if (Source resolved = resolve_parquet(source, parquet_role); resolved.frame() != nullptr) {
    table = std::make_unique<MemoryTable>(std::move(resolved));
  } else if (TextFile file = open_text(source, MemberKind::kOther); JsonTable::matches_format(file.text())) {
    table = std::make_unique<JsonTable>(std::move(file), options);
  } else {
    table = std::make_unique<TextTable>(std::move(file), options);
  }
  table->check_width();
  return table;
}

void BadRows::check(bool skip_bad_rows, std::string_view majority_hint) const {
  if (count == 0) return;
  const size_t row_count = count + good_count;
  if (count > std::max<size_t>(good_count, 1) && (!skip_bad_rows || row_count >= kMinRowsForCheck)) {
    throw InputError(fmt::format("{}; {} of the first {} rows are bad, so {}", first_error, count, row_count,
                                 majority_hint));
  }
  if (!skip_bad_rows)
    throw InputError(first_error + "; fix the row or pass " + format_switch("skip-bad-rows"));
}

void BadRows::add_note(std::vector<std::string>& notes) const {
  if (count > 0) notes.push_back(fmt::format("skipped {} bad row(s); the first is {}", count, first_error));
}

}  // namespace tpgr

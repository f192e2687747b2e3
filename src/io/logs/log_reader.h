// A log is read in batches of chunks. A batch is parsed in parallel against read-only id tables, and its few
// new ids are then interned in file order. This needs no locks, and indices do not depend on thread count.
#pragma once

#include <fmt/core.h>

#include <array>
#include <forward_list>
#include <vector>

#include "base/parallel.h"
#include "io/logs/id_batch.h"
#include "io/schema/log_schema.h"

namespace tpgr {

inline constexpr size_t kMaxChunksPerBatch = 64;
/// The user of a history without a user column.
inline constexpr std::string_view kSingleUserId = "anonymous";

struct BadRow {
  size_t start = 0;
  std::string message;    ///< Empty if there is no bad row.
  bool is_fatal = false;  ///< Whether it is a FatalCellError.
};

/// The rows that start in [begin, limit). Reused across batches, and aligned to avoid false sharing.
template <class Reader>
struct alignas(128) LogChunk {
  size_t begin = 0;
  size_t limit = 0;
  std::optional<Reader> reader;  ///< Owns some of the ids.
  IdBatch users;
  IdBatch items;
  std::vector<float> values;
  std::vector<double> times;
  IdTable context_tuples;
  std::vector<std::uint32_t> contexts;           ///< Per row, an index into `context_tuples`.
  std::forward_list<std::string> session_users;  ///< Owns the ids generated from sessions.
  size_t rows_with_session_user = 0;
  size_t rows_without_user = 0;
  size_t bad_row_count = 0;
  BadRow bad_row;  ///< The fatal one, or else the first.
};

/// The rows of one batch. The arrays are large enough for the allocator to return them to the OS when freed.
struct RowBlock {
  Array<UserId> users;
  Array<SparseEntry> entries;
  Array<double> times;
  Array<std::uint32_t> contexts;  ///< Indices into the log's context tuples.
};

/// Parses a table into `log`, except for `log.rows`: `read` returns the rows in file order.
template <class ConcreteTable>
class LogReader {
 public:
  LogReader(const ConcreteTable& table, const ReadOptions& options, const LogContext& context,
            bool may_lack_values, Log& log)
      : table_(table),
        skip_bad_rows_(options.skip_bad_rows),
        may_lack_values_(may_lack_values),
        context_(context),
        log_(log),
        schema_(infer_log_schema(table_, options, context, log_.summary)),
        index_caches_{IdBatch::IndexCache(table.key_limit()), IdBatch::IndexCache(table.key_limit())} {}

  const LogSchema& schema() const { return schema_; }

  std::vector<RowBlock> read() && {
    std::vector<Chunk> chunks;
    for (size_t next = 0; next != table_.end(); next = chunks.back().reader->position()) {
      // The first batches are small, because most of their ids are new.
      chunks.resize(std::clamp<size_t>(2 * chunks.size(), 1, kMaxChunksPerBatch));
      assign_chunk_ranges(next, chunks);
      parse_batch(chunks);
      intern_new_ids(chunks);
      append_block(chunks);
      if (!schema_.context.empty()) append_contexts(chunks);
    }
    write_summary();
    return std::move(blocks_);
  }

 private:
  using Reader = typename ConcreteTable::Reader;
  using Chunk = LogChunk<Reader>;

  void assign_chunk_ranges(size_t next, std::vector<Chunk>& chunks) const {
    size_t count = 0;
    for (; count < chunks.size() && next != table_.end(); ++count) {
      chunks[count].begin = next;
      chunks[count].limit = next = table_.find_chunk_end(next);
    }
    chunks.resize(count);
  }

  void parse_batch(std::span<Chunk> chunks) {
    parallel_for(chunks.size(), [&](size_t index) { parse_chunk(chunks[index]); });
    size_t expected = chunks[0].begin;
    for (Chunk& chunk : chunks) {
      if (chunk.begin != expected) {  // The boundary fell on a line break inside quotes.
        chunk.begin = expected;
        chunk.limit = std::max(chunk.limit, expected);
        parse_chunk(chunk);
      }
      expected = chunk.reader->position();
      if (chunk.bad_row.is_fatal) throw InputError(format_error(chunk.bad_row));
      if (chunk.bad_row_count > 0 && bad_rows_.count == 0)
        bad_rows_.first_error = format_error(chunk.bad_row);
      bad_rows_.count += chunk.bad_row_count;
      bad_rows_.good_count += chunk.values.size() + chunk.rows_without_user;
      rows_with_session_user_ += chunk.rows_with_session_user;
      log_.summary.rows_without_user += chunk.rows_without_user;
      if (!skip_bad_rows_) check_bad_rows();
    }
  }

  void check_bad_rows() const {
    // Skipping unlisted event types is a supported way to filter a log.
    if (bad_rows_.count == 0 || (skip_bad_rows_ && !schema_.events.empty())) return;
    const std::string hint =
        schema_.events.empty()
            ? fmt::format("check the columns, which are {}, and correct the reading with {}, {}, {} or {}",
                          log_.summary.columns, format_option("columns"), format_option("scale"),
                          format_option("time-format"), format_option("layout"))
            : fmt::format("list every type in {}, with 0 for those to ignore", format_option("events"));
    bad_rows_.check(skip_bad_rows_, hint);
  }

  void parse_chunk(Chunk& chunk) const {
    Reader& reader = chunk.reader.emplace(table_, chunk.begin, chunk.limit);
    chunk.users.clear();
    chunk.items.clear();
    chunk.values.clear();
    chunk.times.clear();
    chunk.contexts.clear();
    chunk.context_tuples = {};
    chunk.session_users.clear();
    chunk.rows_with_session_user = chunk.rows_without_user = chunk.bad_row_count = 0;
    chunk.bad_row = {};
    while (!chunk.bad_row.is_fatal && reader.next()) {
      try {
        parse_row(chunk);
      } catch (const FatalCellError& error) {
        chunk.bad_row = {reader.row_start(), error.what(), true};
      } catch (const InputError& error) {
        if (chunk.bad_row_count++ == 0) chunk.bad_row = {reader.row_start(), error.what()};
      }
    }
    chunk.users.find_ids(log_.users);
    chunk.items.find_ids(log_.items);
  }

  void parse_row(Chunk& chunk) const {
    const Reader& row = *chunk.reader;
    row.check(min_cell_count_, table_.width());
    const bool lacks_user = may_lack_user_ && (schema_.user == kNone || row.is_missing(schema_.user));
    IdBatch::Id user =
        lacks_user ? IdBatch::Id() : chunk.users.read(row, schema_.user, index_caches_[0], true);
    const IdBatch::Id item = chunk.items.read(row, schema_.item, index_caches_[1], false);
    if (user.handle == kNone) {
      if (is_null_user(user.text)) user = {.text = find_substitute_user(chunk)};
      if (user.text.empty()) {
        ++chunk.rows_without_user;
        return;
      }
      check_id(user.text, "user");
      const Cells header = table_.header();
      if (schema_.user < header.size() && user.text == header[schema_.user] &&
          item.text == header[schema_.item])
        throw InputError("the header is repeated");
    }
    if (item.handle == kNone) check_id(item.text, "item");
    const float value = schema_.value == kNone ? 1 : read_value(row);
    // Nothing is added to the chunk before the last call that can throw.
    const std::uint32_t tuple = schema_.context.empty() ? kNone : read_context(chunk);
    if (schema_.time != kNone) chunk.times.push_back(row.time(schema_.time, schema_.time_format));
    if (tuple != kNone) chunk.contexts.push_back(tuple);

    chunk.users.add_row(user);
    chunk.items.add_row(item);
    chunk.values.push_back(value);
  }

  /// Returns the user id for a row without one, or an empty string if the row must be dropped.
  [[gnu::noinline]] std::string_view find_substitute_user(Chunk& chunk) const {
    if (schema_.user == kNone) return kSingleUserId;
    if (schema_.session == kNone || is_null_user(chunk.reader->cell(schema_.session))) return "";
    ++chunk.rows_with_session_user;
    // The prefix distinguishes session 7 from user 7.
    return chunk.session_users.emplace_front(fmt::format("session:{}", chunk.reader->cell(schema_.session)));
  }

  /// Returns the index of the row's context in `chunk.context_tuples`.
  [[gnu::noinline]] std::uint32_t read_context(Chunk& chunk) const {
    std::string tuple;
    for (const size_t column : schema_.context) append_context_value(tuple, chunk.reader->cell(column));
    return chunk.context_tuples.intern(tuple);
  }

  float read_value(const Reader& row) const {
    if (may_lack_values_ && row.is_missing(schema_.value)) return kNoValue;
    if (!schema_.events.empty()) return schema_.events.at(trim(row.cell(schema_.value)));
    const float value = row.value(schema_.value, schema_.decimal, value_name_);
    if (context_.scale != nullptr) context_.scale->check(value);
    return value;
  }

  void intern_new_ids(std::span<Chunk> chunks) {
    parallel_for(2, [&](size_t side) {
      for (Chunk& chunk : chunks) {
        IdBatch& batch = side == 0 ? chunk.users : chunk.items;
        batch.intern_new_ids(side == 0 ? log_.users : log_.items, index_caches_[side]);
      }
    });
  }

  void append_block(std::span<const Chunk> chunks) {
    std::vector<size_t> starts{0};
    for (const Chunk& chunk : chunks) starts.push_back(starts.back() + chunk.values.size());
    const size_t rows = starts.back();
    RowBlock& block = blocks_.emplace_back(RowBlock{Array<UserId>(rows), Array<SparseEntry>(rows),
                                                    Array<double>(schema_.time == kNone ? 0 : rows)});
    parallel_for(chunks.size(), [&](size_t index) {
      const Chunk& chunk = chunks[index];
      for (size_t row = 0; row < chunk.values.size(); ++row) {
        block.users[starts[index] + row] = chunk.users.get_index(row);
        block.entries[starts[index] + row] = {chunk.items.get_index(row), chunk.values[row]};
      }
      if (!block.times.empty()) std::ranges::copy(chunk.times, block.times.data() + starts[index]);
    });
  }

  void append_contexts(std::span<const Chunk> chunks) {
    for (const Chunk& chunk : chunks) {
      std::vector<std::uint32_t> log_indices(chunk.context_tuples.size(), kNone);
      for (const std::uint32_t tuple : chunk.contexts) {
        if (log_indices[tuple] == kNone)
          log_indices[tuple] = log_.contexts.tuples.intern(chunk.context_tuples[tuple]);
        blocks_.back().contexts.push_back(log_indices[tuple]);
      }
    }
  }

  std::string format_error(const BadRow& row) const {
    return fmt::format("{}: {}", table_.format_location(row.start), row.message);
  }

  void write_summary() {
    check_bad_rows();
    log_.name = table_.name();
    log_.column_provenance = schema_.provenance;
    log_.has_values = schema_.value != kNone;
    log_.value_name = schema_.value_name;
    DataSummary& summary = log_.summary;
    for (const RowBlock& block : blocks_) summary.rows += block.entries.size();
    summary.users = log_.users.size();
    summary.items = log_.items.size();
    summary.skipped_rows = bad_rows_.count;
    bad_rows_.add_note(summary.notes);
    if (schema_.user == kNone)
      summary.notes.emplace_back("no user column, so all rows are one person's history");
    if (rows_with_session_user_ > 0) {
      summary.notes.push_back(
          fmt::format("{} row(s) have no user, so their session in column {} is used; {} leaves them out",
                      rows_with_session_user_, table_.quote_column_name(schema_.session),
                      format_option("columns", "session=none")));
    }
    if (summary.rows_without_user > 0) {
      summary.notes.push_back(
          fmt::format("left out {} row(s) with no user: an empty cell, or a word such as NULL",
                      summary.rows_without_user));
    }
  }

  const ConcreteTable& table_;
  bool skip_bad_rows_;
  bool may_lack_values_;
  LogContext context_;
  Log& log_;
  LogSchema schema_;
  std::string value_name_ = schema_.value_name.empty() ? "value" : schema_.value_name;
  size_t min_cell_count_ = std::max(schema_.user == kNone ? 0 : schema_.user, schema_.item) + 1;
  bool may_lack_user_ = schema_.user == kNone || schema_.session != kNone;
  std::array<IdBatch::IndexCache, 2> index_caches_;  ///< For users and for items.
  std::vector<RowBlock> blocks_;
  BadRows bad_rows_;
  size_t rows_with_session_user_ = 0;
};

}  // namespace tpgr

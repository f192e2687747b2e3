#include "io/logs/read_log.h"

#include "dataset/group_by_key.h"
#include "io/formats/open_files.h"
#include "io/formats/parquet_source.h"
#include "io/logs/repeated_files.h"
#include "io/schema/choose_scale.h"
#include "io/schema/column_names.h"
#include "io/schema/layouts.h"
#include "io/tables/block_table.h"
#include "io/tables/json_table.h"
#include "io/tables/memory_table.h"
#include "io/tables/text_table.h"

namespace tpgr {
namespace {

struct FileInfo {
  std::string name;
  LogSchema columns;
  bool has_header = false;
  std::string roles;  ///< As in DataSummary::columns.
  size_t first_block = 0;
  size_t end_block = 0;
  float max_value = -INFINITY;
  size_t value_count = 0;
};

void check_files_agree(const FileInfo& first, const FileInfo& next) {
  const auto require_both = [&](size_t LogSchema::* column, std::string_view role) {
    const bool in_first = first.columns.*column != kNone;
    if (in_first == (next.columns.*column != kNone)) return;
    throw InputError(
        fmt::format("{} has a {} column and {} has none; give all files the same columns, or pass {}",
                    (in_first ? first : next).name, role, (in_first ? next : first).name,
                    format_option("columns", fmt::format("{}=none", role))));
  };
  require_both(&LogSchema::value, "value");
  require_both(&LogSchema::time, "time");
  const std::string& first_name = first.columns.value_name;
  const std::string& next_name = next.columns.value_name;
  if ((is_rating_name(first_name) && is_count_name(next_name)) ||
      (is_count_name(first_name) && is_rating_name(next_name))) {
    throw InputError(fmt::format(
        "{} has values named {} and {} has {}, and ratings do not mix with counts; use one name, or pass {}",
        first.name, quote_excerpt(first_name), next.name, quote_excerpt(next_name),
        format_option("columns", "value=none")));
  }
}

/// All files share one scale, on which the top rating of a file with a shorter scale would be a dislike.
void check_common_scale(std::span<const FileInfo> files) {
  constexpr size_t kMinValueCount = 20;  // A smaller file may lack high values by chance.
  constexpr float kMaxScaleLength = 100;
  const auto get_length = [](const FileInfo& file) {
    return std::clamp(file.max_value, 1.0F, +kMaxScaleLength);
  };
  const FileInfo& longest = *std::ranges::max_element(files, {}, &FileInfo::max_value);
  const std::string name = normalize_name(longest.columns.value_name);
  for (const FileInfo& file : files) {
    const std::string own_name = normalize_name(file.columns.value_name);
    const bool has_different_name = !name.empty() && !own_name.empty() && name != own_name;
    if (2 * get_length(file) > get_length(longest) ||
        file.value_count < (has_different_name ? 1 : kMinValueCount))
      continue;
    throw InputError(fmt::format(
        "the values of {} end at {:g} and those of {} at {:g}, so they seem to be on different scales; "
        "convert one file, or if they do share a scale, pass {} or {}",
        file.name, file.max_value, longest.name, longest.max_value, format_option("scale", "LOW:HIGH"),
        format_option("feedback", "counts")));
  }
}

/// Appends files to a log. They share its id tables, so ids get the same indices as in one concatenated file.
class LogFileReader {
 public:
  LogFileReader(const ReadOptions& options, const LogContext& context, Log& log)
      : options_(options), context_(context), log_(log) {}

  /// Throws InputError if the files' schemas conflict.
  std::vector<RowBlock> read(const Source& source) && {
    const auto add = [&](TextFile file) {
      if (BlockTable::matches_format(file.text())) return add_table(BlockTable(std::move(file)));
      if (JsonTable::matches_format(file.text()))
        return add_table(JsonTable(std::move(file), table_options_));
      add_table(TextTable(std::move(file), table_options_));
    };
    log_.item_files = for_each_log_text(source.in_encoding(options_.encoding), add);
    if (first_) {
      log_.has_values = first_->columns.value != kNone;
      log_.value_name = first_->columns.value_name;
      log_.column_provenance = first_->columns.provenance;
      total_.has_times = first_->columns.time != kNone;
    }
    if (files_.size() > 1 && context_.scale == nullptr && options_.feedback != "counts" &&
        (options_.feedback == "ratings" || !is_count_name(log_.value_name))) {
      for (FileInfo& file : files_) compute_max_value(file);
      check_common_scale(files_);
    }
    report_column_orders();
    if (context_.scale == nullptr) events_.check_distinct(first_name_);
    if (!events_.types.empty()) total_.notes.push_back(events_.format_note());
    if (total_.files.size() > 1) log_.name = format_file_names(first_name_, total_.files.size());
    total_.users = log_.users.size();
    total_.items = log_.items.size();
    log_.summary = std::move(total_);
    return std::move(blocks_);
  }

 private:
  template <class ConcreteTable>
  void add_table(const ConcreteTable& table) {
    if (table.width() == 0)
      table.throw_error("the file is empty; it needs rows of user, item and, optionally, rating and time");
    const std::unique_ptr<const ExpandedTable> expanded = expand_rows(table, options_, context_.use);
    if (expanded) return add_rows(*expanded);
    if (table.width() > 1 || context_.use == LogUse::kHistory) return add_rows(table);
    if (std::is_same_v<ConcreteTable, JsonTable>)
      table.throw_error(R"(found one key; give an object for each row, as in {"user": 1, "item": 2})");
    table.throw_error(
        "found one column; rows need a user and an item, separated by a comma, tab, semicolon, "
        "pipe, spaces or ::, or pass {} if each line holds one or more items",
        format_option("layout", "baskets"));
  }

  template <class ConcreteTable>
  void add_rows(const ConcreteTable& table) {
    log_.summary = {};
    LogReader reader(table, options_, context_, true, log_);
    FileInfo file{table.name(), reader.schema(), table.has_header(), log_.summary.columns, blocks_.size()};
    // An empty file does not constrain the schema.
    if (table.end() > 0) {
      if (!first_) first_ = file;
      check_files_agree(*first_, file);
      if (first_->columns.value_name.empty()) first_->columns.value_name = file.columns.value_name;
    }

    collect_events(file.columns.unused_events);
    std::ranges::move(std::move(reader).read(), std::back_inserter(blocks_));
    file.end_block = blocks_.size();
    log_.file_block_ends.push_back(blocks_.size());
    if (table.end() > 0) files_.push_back(std::move(file));
    add_summary(table, std::move(log_.summary));
  }

  /// Replaces each file's note about unused event types with one note for all files.
  void collect_events(const UnusedEvents& events) {
    if (events.types.empty()) return;
    std::erase(log_.summary.notes, events.format_note());
    if (events_.types.empty()) events_ = events;
    for (const std::string& type : events.types) {
      if (!std::ranges::contains(events_.types, type)) events_.types.push_back(type);
    }
  }

  void compute_max_value(FileInfo& file) const {
    const RewardScale scale = apply_unrated_option({}, options_);
    for (size_t block = file.first_block; block < file.end_block; ++block) {
      for (const auto [item, value] : blocks_[block].entries) {
        if (std::isnan(value) || scale.is_unrated(value)) continue;
        file.max_value = std::max(file.max_value, value);
        ++file.value_count;
      }
    }
  }

  void report_column_orders() {
    for (const FileInfo& file : files_) {
      if (file.has_header) continue;
      const auto other = std::ranges::find_if(files_, [&](const FileInfo& named) {
        return named.has_header &&
               (named.columns.user != file.columns.user || named.columns.item != file.columns.item);
      });
      if (other == files_.end()) continue;
      total_.notes.push_back(
          fmt::format("{}: it has no header, so it is read as {}, which is not the order in {}", file.name,
                      file.roles, other->name));
    }
  }

  void add_summary(const Table& table, DataSummary part) {
    std::string description = fmt::format("{}; {}", table.describe(), part.columns);
    if (total_.files.empty()) {
      first_name_ = table.name();
      total_ = std::move(part);
    } else {
      total_.rows += part.rows;
      total_.skipped_rows += part.skipped_rows;
      total_.rows_without_user += part.rows_without_user;
      for (const std::string& note : part.notes) {
        const bool has_location = note.contains(table.name());
        total_.notes.push_back(has_location ? note : fmt::format("{}: {}", table.name(), note));
      }
    }
    total_.files.push_back(std::move(description));
  }

  const ReadOptions& options_;
  LogContext context_;
  Log& log_;
  TableOptions table_options_ = make_log_table_options(options_, context_.catalog);
  std::string first_name_;
  std::optional<FileInfo> first_;  ///< Of the first file with rows.
  std::vector<FileInfo> files_;    ///< The files with rows.
  UnusedEvents events_;
  DataSummary total_;
  std::vector<RowBlock> blocks_;
};

std::vector<RowBlock> read_memory_log(const Source& source, const ReadOptions& options,
                                      const LogContext& context, Log& log) {
  const MemoryTable table(source);
  const auto read_rows = [&](const auto& rows) {
    if (rows.width() < (context.use == LogUse::kHistory ? 1 : 2))
      table.throw_error("too few columns; it needs user, item and, optionally, rating and time");
    LogReader reader(rows, options, context, context.use == LogUse::kHistory, log);
    const LogSchema& schema = reader.schema();
    if (context.scale == nullptr) schema.unused_events.check_distinct(table.name());
    // Fetches the columns now, because worker threads must not.
    for (const size_t column : {schema.user, schema.item, schema.value, schema.time, schema.session}) {
      if (column != kNone) rows.is_readable(column);
    }
    for (const size_t column : schema.context) {
      if (!rows.is_readable(column))
        table.throw_error(
            "the type of column {} is not supported as a context; convert it to text or numbers",
            rows.quote_column_name(column));
    }
    if constexpr (requires { rows.holds_text(schema.item); })
      log.has_text_item_ids = rows.holds_text(schema.item);
    if (context.use == LogUse::kHistory) log.users.intern_integers(source.frame()->matrix_users);
    return std::move(reader).read();
  };
  const std::unique_ptr<const ExpandedTable> expanded = expand_rows(table, options, context.use);
  return expanded ? read_rows(*expanded) : read_rows(table);
}

template <class Value>
Groups<Value> group_by_user(const std::vector<RowBlock>& blocks, size_t user_count,
                            Array<Value> RowBlock::* column, const auto& release) {
  const auto visit = [&](size_t index, auto emit) {
    const RowBlock& block = blocks[index];
    for (size_t row = 0; row < block.users.size(); ++row) emit(block.users[row], (block.*column)[row]);
  };
  return group_by_key<Value>(user_count, blocks.size(), visit, release);
}

}  // namespace

bool has_text_users(const Source& source, const ReadOptions& options) {
  if (source.frame() == nullptr) return false;
  const MemoryTable table(source);
  const size_t column = find_user_column(table, options);
  return column != kNone && table.holds_text(column);
}

Log read_log(const Source& source, const ReadOptions& options, const LogContext& context,
             const LearnedFiles* learned) {
  Log log;
  // The file text is freed here, before grouping allocates memory.
  std::vector<RowBlock> blocks = [&] {
    const Source resolved = resolve_parquet(source, "data");
    if (resolved.frame() == nullptr) return LogFileReader(options, context, log).read(source);
    std::vector<RowBlock> rows = read_memory_log(resolved, options, context, log);
    if (source.frame() == nullptr) log.summary.files = {source.name() + ": Parquet; " + log.summary.columns};
    return rows;
  }();
  drop_repeated_files(blocks, learned, log);
  const size_t user_count = log.users.size();
  if (log.summary.has_times) {
    const auto release = [&](size_t index) { blocks[index].times = {}; };
    log.times = group_by_user(blocks, user_count, &RowBlock::times, release).values;
  }
  for (const std::string_view name : split(options.context_columns, ','))
    log.contexts.keys.push_back(fmt::format("{}{}", is_number(name) ? "column" : "", name));
  Array<std::uint32_t>& contexts = log.contexts.tuple_indices;
  if (!log.contexts.keys.empty()) {
    const auto release = [&](size_t index) { blocks[index].contexts = {}; };
    contexts = group_by_user(blocks, user_count, &RowBlock::contexts, release).values;
  }
  auto groups =
      group_by_user(blocks, user_count, &RowBlock::entries, [&](size_t index) { blocks[index] = {}; });
  log.rows = {std::move(groups.starts), std::move(groups.values), log.items.size()};
  parallel_blocks(log.times.empty() ? 0 : user_count, 1024, [&](size_t begin, size_t end) {
    for (size_t user = begin; user < end; ++user) {
      const std::span<double> times = log.times.slice(log.rows.starts[user], log.rows.row(user).size());
      if (!contexts.empty()) {
        std::vector times_copy(std::from_range, times);
        sort_by_time(contexts.slice(log.rows.starts[user], times.size()), times_copy);
      }
      sort_by_time(log.rows.row(user), times);
    }
  });
  return log;
}

}  // namespace tpgr

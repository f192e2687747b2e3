#include "io/tables/json_table.h"

#include <fmt/core.h>

#include "base/parallel.h"
#include "dataset/limits.h"
#include "io/list_cells.h"

namespace tpgr {
namespace {

/// Removes leading comment lines and a Markdown code fence.
std::string_view strip_comments_and_fence(std::string_view text) {
  constexpr std::string_view kFence = "```";
  text = trim_whitespace(text);
  while (text.starts_with('#') || text.starts_with("//") || text.starts_with(kFence))
    text = trim_whitespace(text.substr(std::min(text.size(), text.find_first_of("\r\n"))));
  return text.ends_with(kFence) ? trim_whitespace(text.substr(0, text.size() - kFence.size())) : text;
}

}  // namespace

bool JsonTable::matches_format(std::string_view text) {
  text = strip_comments_and_fence(text);
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  // A bracket alone may start an id or a column name, as in {7d44-...} or [UserID].
  return trim_whitespace(text.substr(1)).find_first_of(text[0] == '{' ? "\"'}" : "\"{[]") == 0;
}

JsonTable::JsonTable(TextFile file, const TableOptions& options)
    : FileTable(std::move(file)), list_delimiter_(options.list_delimiter), sampler_(*this, 0, 0) {
  separator_.name = "json";
  width_ = 0;
  find_body();
  flattens_ = needs_flattening(options);
  set_keys(collect_all_keys());
  if (Reader first(*this, 0, end()); width_ == 0 && first.next() && !first.error_.empty())
    file_.throw_error(body_.data(), first.error_ + "; give one JSON object for each row");
  read_sample();
}

void JsonTable::find_body() {
  body_ = strip_comments_and_fence(body_);
  const size_t first_break = std::min(end(), body_.find_first_of("\r\n"));
  if (body_.substr(first_break).starts_with('\r')) line_terminator_ = body_.find('\n') < end() ? '\n' : '\r';
  is_json_lines_ = body_[0] == '{' && trim_whitespace(body_.substr(0, first_break)) != "{";
  if (body_[0] == '{') return;
  const std::string_view inside = trim_whitespace(body_.substr(1));
  if (!inside.starts_with('{') && inside != "]")
    throw_error(R"(JSON without keys; give an object for each row, as in {"user": 1, "item": 2})");
  if (!inside.ends_with(']')) throw_error("the JSON array is not closed; get a complete copy");
  body_ = inside.substr(0, inside.size() - 1);
}

bool JsonTable::needs_flattening(const TableOptions& options) const {
  if (!options.needs_nested_keys) return false;
  const size_t start = find_row_start(0);
  const std::string_view row = body_.substr(start, find_row_end(start) - start);
  const auto get_first_keys = [&](bool flattens) {
    std::vector<std::string> keys;
    JsonObject object;
    try {
      object.parse(row.substr(0, row.rfind('}') + 1), flattens);
    } catch (const InputError&) {
      return keys;  // The main pass reports the error.
    }
    for (const JsonObject::Field& field : object.fields()) {
      if (flattens || field.kind == JsonObject::Kind::kScalar) keys.emplace_back(field.key);
    }
    return keys;
  };
  const std::vector<std::string> keys = get_first_keys(false);
  const std::vector<std::string> nested_keys = get_first_keys(true);
  using Views = std::vector<std::string_view>;
  return options.needs_nested_keys(Views(std::from_range, keys), Views(std::from_range, nested_keys));
}

void JsonTable::Keys::add(std::string_view key, size_t width) {
  // One column over the limit is enough for `check_width` to reject the table.
  if (starts.back() <= kMaxColumns && names.intern(key) == starts.size() - 1)
    starts.push_back(starts.back() + width);
}

JsonTable::Keys JsonTable::collect_keys(size_t begin, size_t limit) const {
  Keys keys;
  for (Reader row(*this, begin, limit); row.next();) {
    if (!row.error_.empty()) continue;
    for (const JsonObject::Field& field : row.object_.fields())
      keys.add(field.key, list_delimiter_ == 0 ? std::max<size_t>(field.count, 1) : 1);
  }
  return keys;
}

JsonTable::Keys JsonTable::collect_all_keys() const {
  constexpr size_t kChunksPerTask = 16;
  std::vector<size_t> boundaries{0};
  for (size_t position = 0, chunks = 1; position != end(); ++chunks) {
    position = find_chunk_end(position);
    if (chunks % kChunksPerTask == 0 || position == end()) boundaries.push_back(position);
  }
  std::vector<Keys> found(boundaries.size() - 1);
  parallel_for(found.size(),
               [&](size_t task) { found[task] = collect_keys(boundaries[task], boundaries[task + 1]); });
  Keys all;
  for (const Keys& keys : found) {
    for (size_t key = 0; key < keys.names.size(); ++key)
      all.add(keys.names[key], keys.starts[key + 1] - keys.starts[key]);
  }
  return all;
}

void JsonTable::set_keys(Keys keys) {
  keys_ = std::move(keys);
  width_ = keys_.starts.back();
  check_width();
  for (size_t key = 0; key < keys_.names.size(); ++key) {
    const std::string_view name = keys_.names[key];
    const size_t width = keys_.starts[key + 1] - keys_.starts[key];
    for (size_t index = 0; index < width; ++index)
      column_names_.push_back(width == 1 ? std::string(name) : fmt::format("{}[{}]", name, index));
  }
  header_.assign(column_names_.begin(), column_names_.end());
}

void JsonTable::read_sample() {
  sampler_ = Reader(*this, 0, end());
  for (size_t rows = 0; rows < kSampleRows && sampler_.next(); ++rows) {
    if (!sampler_.error_.empty()) continue;
    std::vector<std::string_view>& cells = sample_.emplace_back().cells;
    for (size_t column = 0; column < width_; ++column) {
      try {
        const bool is_sampled =
            sampler_.cells_[column].kind == JsonObject::Kind::kScalar || list_delimiter_ == kElementPrefix;
        cells.push_back(is_sampled ? sampler_.cell(column) : "");
      } catch (const InputError&) {
        cells.emplace_back();  // This is an error only if the column is used.
      }
    }
  }
}

size_t JsonTable::find_row_start(size_t position) const {
  return std::min(end(), body_.find_first_not_of(is_json_lines_ ? " \t\r\n" : " \t\r\n,", position));
}

size_t JsonTable::find_row_end(size_t start) const {
  if (is_json_lines_) return std::min(end(), body_.find(line_terminator_, start));
  // This only matches braces; JsonObject validates the rest.
  std::ptrdiff_t depth = 0;
  bool in_string = false;
  for (size_t index = start; index < end(); ++index) {
    const char byte = body_[index];
    if (byte == '\\') ++index;
    if (byte == '"') in_string = !in_string;
    if (in_string) continue;
    if (byte == '{') ++depth;
    if (byte == '}' && --depth <= 0) return index + 1;
  }
  return end();
}

size_t JsonTable::find_chunk_end(size_t position) const {
  const size_t target = std::min(end(), position + kChunkBytes);
  if (is_json_lines_) return find_row_start(find_row_end(target));
  while (position < target) position = find_row_start(find_row_end(position));
  return position;
}

bool JsonTable::Reader::next() {
  row_start_ = position_ = table_->find_row_start(position_);
  if (position_ >= limit_) return false;
  const size_t row_end = table_->find_row_end(row_start_);
  position_ = row_end;
  cells_.assign(table_->width(), {});
  error_.clear();
  try {
    const std::string_view row = table_->body_.substr(row_start_, row_end - row_start_);
    // Lines copied from an array end with a comma.
    object_.parse(row.substr(0, row.find_last_not_of(", \t\r") + 1), table_->flattens_);
    assign_fields();
  } catch (const InputError& error) {
    error_ = error.what();
  }
  return true;
}

void JsonTable::Reader::assign_fields() {
  const Keys& keys = table_->keys_;
  for (const JsonObject::Field& field : object_.fields()) {
    const size_t key = keys.names.find(field.key);
    if (key == kNone) continue;
    const size_t column = keys.starts[key];
    const size_t width = keys.starts[key + 1] - column;
    if (table_->list_delimiter_ != 0 || field.kind != JsonObject::Kind::kList || width == 1) {
      cells_[column] = field;
      continue;
    }
    if (field.count != width) {
      throw InputError(fmt::format("{} has {} values where the first row has {}", quote_excerpt(field.key),
                                   field.count, width));
    }
    for (size_t index = 0; index < width; ++index)
      cells_[column + index] = {.first = field.first + index, .count = 1};
  }
}

void JsonTable::Reader::check(size_t /*min_cell_count*/, size_t /*width*/) const {
  if (error_.empty()) return;
  if (table_->is_json_lines_) throw InputError(error_);
  // In an array, a malformed object may extend over later rows, so it cannot be skipped.
  throw FatalCellError(error_);
}

std::string_view JsonTable::Reader::cell(size_t column) const {
  if (column >= cells_.size() || cells_[column].count == 0) return "";
  const std::span<const std::string_view> tokens = object_.tokens(cells_[column]);
  const bool has_prefixes =
      table_->list_delimiter_ == kElementPrefix && cells_[column].kind == JsonObject::Kind::kList;
  if (tokens.size() == 1 && !has_prefixes) return decode_json_token(tokens[0], rewritten_cells_);
  std::string joined;
  for (const std::string_view token : tokens) {
    if (!joined.empty() || has_prefixes) joined += table_->list_delimiter_;
    joined += decode_json_token(token, rewritten_cells_);
  }
  return rewritten_cells_.emplace_front(std::move(joined));
}

std::string_view JsonTable::Reader::id(size_t column) const {
  if (column < cells_.size() && cells_[column].kind != JsonObject::Kind::kScalar) {
    throw InputError(fmt::format("{} holds a list or an object where one value is needed",
                                 quote_excerpt(table_->get_column_name(column))));
  }
  return cell(column);
}

float JsonTable::Reader::value(size_t column, DecimalSeparator decimal, std::string_view noun) const {
  const std::string_view text = id(column);
  const bool is_unquoted = !text.empty() && !object_.tokens(cells_[column])[0].starts_with('"');
  return parse_value(text, is_unquoted ? DecimalSeparator::kPoint : decimal, noun);
}

}  // namespace tpgr

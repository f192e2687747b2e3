#include "io/users/user_features.h"

#include <algorithm>
#include <ranges>

#include "dataset/id_normalization.h"
#include "dataset/limits.h"
#include "io/schema/column_names.h"
#include "io/schema/column_profile.h"
#include "io/schema/item_names.h"

namespace tpgr {
namespace {

/// Ranks how surely `name` is that of the user id column. 0 means that it is not.
int rank_user_id_name(std::string_view name) {
  const NameMatch match = match_name(name, Role::kUser);
  if (match == NameMatch::kExact) return has_id_suffix(name) ? 4 : 3;
  if (normalize_name(name) == "id" || is_generic_id_name(normalize_name(name))) return 2;
  return match != NameMatch::kNoMatch && has_id_suffix(name) ? 1 : 0;
}

bool is_user_file_header(Cells cells) {
  return std::ranges::none_of(cells, is_number) && std::ranges::any_of(cells, [](std::string_view cell) {
           return rank_user_id_name(cell) > 0 && !has_digit(cell);
         });
}

class UserFeatureReader {
 public:
  UserFeatureReader(const Source& source, const ReadOptions& options, const IdTable& known_users)
      : table_(open_table(source.in_encoding(options.encoding),
                          {.separators = {kDoubleColons, kTabs, kSemicolons, kCommas, kPipes},
                           .is_known_header = is_user_file_header,
                           .header = "no"},
                          "user_features")),
        skip_bad_rows_(options.skip_bad_rows) {
    if (table_->width() < 2 || table_->end() == 0)
      table_->throw_error(
          "no user attributes; give a row for each user, with an id and at least one attribute");
    if (table_->width() > kMaxContextKeys + 1)
      table_->throw_error("more than {} attribute columns; remove the unused ones", kMaxContextKeys);
    names_.assign_range(table_->header());
    if (names_.empty() && source.frame() == nullptr && is_first_row_header(known_users))
      names_ = get_first_row();
    if (names_.empty()) names_ = get_movielens_names();
    names_.resize(table_->width());
    id_column_ = choose_user_column(known_users);
    if (known_users.size() == 0 && !names_[id_column_].empty() && rank_user_id_name(names_[id_column_]) == 0)
      table_->throw_error("no column has the name of a user id; add or rename one as `user`");
  }

  /// `find_user(id)` returns the user's row in the result, or kNone to leave the user out.
  ContextTable read(size_t user_count, const auto& find_user, std::vector<std::string>& notes) const {
    notes.append_range(table_->notes());
    ContextTable result{.tuple_indices = Array<std::uint32_t>(user_count, kNone)};
    const std::vector<size_t> columns = choose_attributes(result.keys, notes);
    size_t unknown_count = 0;
    size_t repeated_count = 0;
    std::string tuple;
    const auto add_row = [&](const Row& row) {
      const std::string_view id = row.id(id_column_);
      check_id(id, "user");
      if (id == names_[id_column_]) return;  // The header, which concatenated exports repeat.
      tuple.clear();
      for (const size_t column : columns) append_context_value(tuple, row.cell(column));
      const UserId user = find_user(id);
      if (user == kNone) {
        ++unknown_count;
        return;
      }
      if (user == result.tuple_indices.size()) result.tuple_indices.push_back(kNone);
      repeated_count += std::exchange(result.tuple_indices[user], result.tuples.intern(tuple)) != kNone;
    };
    table_->for_each_row(add_row, skip_bad_rows_, notes);

    if (result.tuples.size() == 0) {
      table_->throw_error(
          "no id in column {} is a user of the log; check the ids, and name their column `user`",
          quote_excerpt(get_key(id_column_)));
    }
    const auto add_note = [&](std::string_view subject, size_t count) {
      if (count > 0) notes.push_back(fmt::format("{}: {}: {}", table_->name(), subject, count));
    };
    add_note("rows skipped because their user is not in the log", unknown_count);
    add_note("rows that replace an earlier row of the same user", repeated_count);
    add_note("users of the log without a row", std::ranges::count(result.tuple_indices, kNone));
    return result;
  }

 private:
  std::vector<std::string_view> get_first_row() const {
    std::vector<std::string_view> cells(table_->width());
    for (size_t column = 0; column < cells.size(); ++column)
      cells[column] = table_->get_aligned_sample(column)[0];
    return cells;
  }

  /// Without a known name, a header is a row of words that are neither a known id nor repeated below.
  bool is_first_row_header(const IdTable& known_users) const {
    const std::vector<std::string_view> first = get_first_row();
    if (find_known_id(known_users, first[0]) != kNone) return false;
    if (is_user_file_header(first)) return true;
    return !has_digit(first[0]) &&
           std::ranges::all_of(std::views::iota(size_t{0}, first.size()), [&](size_t column) {
             return !is_number(first[column]) &&
                    std::ranges::count(table_->get_sample(column), first[column]) <= 1;
           });
  }

  /// Recognizes `users.dat` of MovieLens 1M and `u.user` of MovieLens 100K, which have no header.
  std::vector<std::string_view> get_movielens_names() const {
    const auto has_layout = [&](Separator separator, size_t gender_column) {
      return table_->width() == 5 && table_->separator().text == separator.text &&
             is_majority(table_->get_sample(gender_column),
                         [](std::string_view cell) { return cell == "F" || cell == "M"; });
    };
    if (has_layout(kDoubleColons, 1)) return {"user", "gender", "age", "occupation", "zip"};
    if (has_layout(kPipes, 2)) return {"user", "age", "gender", "occupation", "zip"};
    return {};
  }

  /// Prefers a name for ids, then the most distinct known ids, then the first column.
  size_t choose_user_column(const IdTable& known_users) const {
    if (!table_->has_header() && names_[0].empty() && names_[1].empty()) return 0;
    return std::ranges::max(std::views::iota(size_t{0}, table_->width()), {}, [&](size_t column) {
      const std::vector<std::string_view> cells = table_->get_sample(column);
      return std::pair(rank_user_id_name(names_[column]),
                       std::min(count_known_ids(known_users, cells), count_distinct_cells(cells)));
    });
  }

  std::string get_key(size_t column) const {
    return names_[column].empty() ? fmt::format("column{}", column + 1)
                                  : std::string(strip_type_suffix(names_[column]));
  }

  /// Returns the attribute columns, and appends their keys to `keys`.
  std::vector<size_t> choose_attributes(std::vector<std::string>& keys,
                                        std::vector<std::string>& notes) const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < table_->width(); ++column) {
      if (column == id_column_) continue;
      const std::string key = get_key(column);
      if (key.size() > kMaxContextValueBytes || std::ranges::contains(keys, key))
        table_->throw_error("the column name {} is repeated or longer than {} bytes; rename the column",
                            quote_excerpt(key), kMaxContextValueBytes);
      if (table_->is_readable(column)) {
        columns.push_back(column);
        keys.push_back(key);
      } else {
        notes.push_back(fmt::format("{}: skipped column {}, whose type is not supported", table_->name(),
                                    quote_excerpt(key)));
      }
    }
    return columns;
  }

  std::unique_ptr<const Table> table_;
  bool skip_bad_rows_;
  std::vector<std::string_view> names_;  // Per column. A name may be empty.
  size_t id_column_ = 0;
};

}  // namespace

ContextTable read_user_features(const Source& source, const ReadOptions& options, const IdTable& users,
                                std::vector<std::string>& notes) {
  const auto find_user = [&](std::string_view id) { return find_known_id(users, id); };
  return UserFeatureReader(source, options, users).read(users.size(), find_user, notes);
}

ContextTable read_all_user_features(const Source& source, const ReadOptions& options, IdTable& users,
                                    std::vector<std::string>& notes) {
  users = {};
  const auto add_user = [&](std::string_view id) { return users.intern(id); };
  return UserFeatureReader(source, options, users).read(0, add_user, notes);
}

}  // namespace tpgr

#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/schema/column_option.h"

namespace tpgr {

inline constexpr std::array<ColumnKey, 6> kLogColumnKeys{{{Role::kUser, "user"},
                                                          {Role::kItem, "item"},
                                                          {Role::kValue, "value"},
                                                          {Role::kTime, "time"},
                                                          {Role::kEvent, "event"},
                                                          {Role::kSession, "session"}}};
inline constexpr ColumnOption kLogColumnOption{"columns", kLogColumnKeys};

/// The assignment of roles to a log's columns during inference. An ambiguous step records its cause and
/// continues with its best proposal, so that one error lists all causes and the options that resolve them.
class ColumnMapping {
 public:
  using Predicate = std::function<bool(size_t column)>;

  /// `option` is the value of the `columns` option. `notes` must outlive this.
  ColumnMapping(const Table& table, std::string_view option, std::vector<std::string>& notes);

  const Table& get_table() const { return table_; }
  std::string_view get_name(size_t column) const { return table_.get_header_name(column); }
  size_t get_column(Role role) const { return is_assigned(role) ? columns_.at(role) : kNone; }
  bool has_column(Role role) const { return get_column(role) != kNone; }
  /// Also true if the role is assigned kNone, which means that there is no such column.
  bool is_assigned(Role role) const { return columns_.contains(role); }
  /// Returns whether the `columns` option assigned the role.
  bool is_given(Role role) const { return given_roles_.contains(role); }
  bool is_free(size_t column) const;
  std::vector<size_t> find_free(const Predicate& predicate) const;
  std::vector<size_t> find_named(Role role, NameMatch match) const;

  void assign(Role role, size_t column) { columns_[role] = column; }
  /// Excludes the column from the free ones.
  void ignore(size_t column) { ignored_columns_.push_back(column); }
  /// Returns the columns that the `context_columns` option names, and ignores them. Throws InputError.
  std::vector<size_t> reserve_context_columns(std::string_view option);
  /// Also adds a note if the column's name does not match the role.
  void assign_inferred(Role role, size_t column);
  /// If the role is unassigned, assigns the only candidate, or proposes the first of several.
  void assign_candidate(Role role, const std::vector<size_t>& candidates);
  /// Calls `assign_candidate` with the columns of each of `matches` in turn.
  void assign_named(Role role, std::initializer_list<NameMatch> matches) {
    for (const NameMatch match : matches) assign_candidate(role, find_named(role, match));
  }
  /// Assigns the column provisionally; `check` asks the user to confirm it.
  void propose(Role role, size_t column, std::string cause);
  /// Records an ambiguity that the formatted `option` resolves.
  void require_option(std::string option, std::string cause);
  void add_note(std::string note) { notes_.push_back(std::move(note)); }

  bool is_ambiguous() const { return !causes_.empty(); }
  /// Throws InputError if the mapping is ambiguous.
  void check() const;
  /// Returns the `columns` option for this mapping, with `changes` applied.
  std::string format_columns_option(std::map<Role, size_t> changes = {}) const;
  std::string format_names(const std::vector<size_t>& columns) const {
    return format_column_names(table_, columns);
  }

 private:
  const Table& table_;
  std::vector<std::string>& notes_;
  std::map<Role, size_t> columns_;
  std::map<Role, std::string> given_roles_;
  std::vector<size_t> ignored_columns_;
  std::vector<std::string> causes_;
  bool has_proposal_ = false;
  std::vector<std::string> required_options_;
};

}  // namespace tpgr

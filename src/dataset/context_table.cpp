#include "dataset/context_table.h"

#include "dataset/cells.h"
#include "dataset/limits.h"

namespace tpgr {

void append_context_value(std::string& tuple, std::string_view value) {
  value = trim_whitespace(value);
  if (value.size() <= kMaxContextValueBytes && !value.contains('\0')) tuple += value;
  tuple += '\0';
}

std::string_view get_context_value(std::string_view tuple, size_t key_index) {
  for (; key_index > 0 && !tuple.empty(); --key_index) tuple.remove_prefix(tuple.find('\0') + 1);
  return tuple.substr(0, tuple.find('\0'));
}

void ContextTable::add_to_context(size_t row, Context& context) const {
  for (size_t index = 0; index < keys.size(); ++index)
    context.emplace(keys[index], get_context_value(get_tuple(row), index));
}

Context DatasetContexts::get_context(UserId user, size_t entry) const {
  Context context;
  by_user.add_to_context(user, context);
  by_entry.add_to_context(entry, context);
  return context;
}

}  // namespace tpgr

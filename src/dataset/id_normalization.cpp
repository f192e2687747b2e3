#include "dataset/id_normalization.h"

#include <fmt/core.h>

#include <algorithm>

#include "dataset/cell_escaping.h"
#include "dataset/cells.h"

namespace tpgr {

std::string make_alternate_id(std::string_view id) {
  if (const std::optional<std::string> unescaped = unescape_cell(id)) return *unescaped;
  if (!id.ends_with(".0")) return is_integer_id(id) ? std::string(id) + ".0" : "";
  id.remove_suffix(2);
  return std::string(is_integer_id(id) ? id : "");
}

std::uint32_t find_known_id(const IdTable& known_ids, std::string_view id) {
  if (id.empty() || known_ids.size() == 0) return kNone;
  const std::uint32_t index = known_ids.find(id);
  return index != kNone ? index : known_ids.find(make_alternate_id(id));
}

void normalize_ids(IdTable& ids, const std::function<bool(std::string_view)>& is_known,
                   std::string_view id_kind, std::vector<std::string>& notes) {
  std::vector<size_t> rewritten;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (is_known(ids[index])) continue;
    const std::string alternate = make_alternate_id(ids[index]);
    if (!alternate.empty() && is_known(alternate) && ids.find(alternate) == kNone) rewritten.push_back(index);
  }
  if (rewritten.empty()) return;
  notes.push_back(
      fmt::format("matched {} {} id(s) that differ only by \".0\" or by CSV escaping, such as {} to {}",
                  rewritten.size(), id_kind, ids[rewritten[0]], make_alternate_id(ids[rewritten[0]])));
  IdTable normalized;
  for (size_t index = 0; index < ids.size(); ++index)
    normalized.intern(std::ranges::binary_search(rewritten, index) ? make_alternate_id(ids[index])
                                                                   : ids[index]);
  ids = std::move(normalized);
}

void warn_about_mixed_id_forms(const IdTable& ids, std::string_view id_kind,
                               std::vector<std::string>& notes) {
  for (size_t index = 0; index < ids.size(); ++index) {
    if (!ids[index].ends_with(".0")) continue;
    const std::string alternate = make_alternate_id(ids[index]);
    if (alternate.empty() || ids.find(alternate) == kNone) continue;
    notes.push_back(
        fmt::format("{} and {} are read as two {}s; if they are the same, use one format for the ids",
                    ids[index], alternate, id_kind));
    return;
  }
}

}  // namespace tpgr

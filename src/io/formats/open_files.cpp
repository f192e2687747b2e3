#include "io/formats/open_files.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "dataset/cells.h"
#include "io/formats/unsupported_formats.h"
#include "io/tables/block_table.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

using Names = std::span<const std::string>;

/// Indices into the list of member names.
struct MemberSelection {
  std::vector<size_t> members;  ///< Sorted by name. Only a log may have several.
  size_t titles = kNone;        ///< The item file of a MovieLens archive.
};

struct MovieLensLayout {
  const char* ratings;
  const char* titles;
  /// The releases with a user file, 100K and 1M, encode their titles in Latin-1.
  const char* users;
};

constexpr std::array<MovieLensLayout, 3> kMovieLens{{{"ratings.csv", "movies.csv", ""},
                                                     {"ratings.dat", "movies.dat", "users.dat"},
                                                     {"u.data", "u.item", "u.user"}}};

std::string get_base_name(const std::string& name) {
  return name.substr(name.rfind('/') + 1);
}

bool matches_any_pattern(const std::string& name, std::initializer_list<const char*> patterns) {
  const std::string base = to_lower(get_base_name(name));
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return fnmatch(pattern, base.c_str(), 0) == 0; });
}

std::vector<size_t> find_members(Names names, const auto& predicate) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < names.size(); ++index) {
    if (predicate(names[index])) indices.push_back(index);
  }
  std::ranges::stable_sort(indices, {}, [&](size_t index) -> const std::string& { return names[index]; });
  return indices;
}

/// Returns the index of the file `name` in the directory of `member`, or kNone.
size_t find_sibling(Names names, size_t member, const char* name) {
  const std::string path = names[member].substr(0, names[member].rfind('/') + 1) + name;
  const auto found = std::ranges::find(names, path);
  return found == names.end() ? kNone : found - names.begin();
}

const MovieLensLayout* find_movielens_layout(const char* MovieLensLayout::* part, const std::string& name) {
  const auto* const found = std::ranges::find_if(
      kMovieLens, [&](const auto& layout) { return get_base_name(name) == layout.*part; });
  return found == kMovieLens.end() ? nullptr : found;
}

bool is_data_name(const std::string& name) {
  return !matches_any_pattern(name,
                              {"readme*", "licen[cs]e*", "*.md", "*.pdf", "*.html", "*.sh", "*.pl", "*.py"});
}

[[noreturn]] void throw_member_required(const std::string& archive, std::string_view cause, Names names,
                                        std::span<const size_t> indices) {
  constexpr size_t kMaxListedNames = 12;
  if (indices.empty())
    throw InputError(fmt::format("{}: the archive holds no data file; check the path", archive));
  std::vector<std::string_view> listed_names;
  for (const size_t index : indices.first(std::min(indices.size(), kMaxListedNames)))
    listed_names.emplace_back(names[index]);
  throw InputError(fmt::format("{}: {}; name one of {}{}, as in {}:{}", archive, cause,
                               fmt::join(listed_names, ", "), indices.size() > kMaxListedNames ? ", ..." : "",
                               archive == "standard input" ? "/dev/stdin" : archive, listed_names[0]));
}

std::vector<size_t> select_by_pattern(const std::string& archive, Names names, const std::string& pattern,
                                      MemberKind kind) {
  std::vector<size_t> indices = find_members(names, [&](const std::string& name) { return name == pattern; });
  if (!indices.empty()) return {indices.back()};  // Extraction would keep the last duplicate.
  indices = find_members(names, [&](const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), get_base_name(name).c_str(), 0) == 0;
  });
  if (indices.empty())
    throw_member_required(archive, "no member " + quote_excerpt(pattern), names,
                          find_members(names, is_data_name));
  const bool allows_multiple = kind == MemberKind::kLog && pattern.find_first_of("*?[") != std::string::npos;
  if (indices.size() > 1 && !allows_multiple)
    throw_member_required(archive, "several members match " + quote_excerpt(pattern), names, indices);
  return indices;
}

/// Selects by the glob `pattern`, or else by the layouts of known data sets. Throws InputError if ambiguous.
MemberSelection select_members(const std::string& archive, Names names, const std::string& pattern,
                               MemberKind kind) {
  if (const char* const message = identify_archive_format(names))
    throw InputError(fmt::format("{}: {}", archive, message));
  if (!pattern.empty()) return {select_by_pattern(archive, names, pattern, kind)};
  const std::vector<size_t> data = find_members(names, is_data_name);
  if (data.size() == 1) return {data};

  if (kind == MemberKind::kLog) {
    for (const char* const blocks : {"mv_[0-9]*.txt", "combined_data_[0-9]*.txt"}) {
      const auto netflix =
          find_members(names, [&](const auto& name) { return matches_any_pattern(name, {blocks}); });
      if (!netflix.empty()) return {netflix};
    }
    const auto logs = find_members(names, [](const std::string& name) {
      return is_data_name(name) && matches_any_pattern(name, {"*rating*", "u.data"});
    });
    if (const auto* layout =
            logs.size() == 1 ? find_movielens_layout(&MovieLensLayout::ratings, names[logs[0]]) : nullptr)
      return {logs, find_sibling(names, logs[0], layout->titles)};
  } else if (kind == MemberKind::kItems) {
    const auto titles = find_members(names, [](const std::string& name) {
      return find_movielens_layout(&MovieLensLayout::titles, name) != nullptr;
    });
    if (titles.size() == 1) return {titles};
  }
  throw_member_required(archive, "cannot tell which member to read", names, data);
}

/// Returns the known encoding of a MovieLens member, or an empty string for UTF-8.
std::string get_published_encoding(Names names, size_t member) {
  const MovieLensLayout* const layout = find_movielens_layout(&MovieLensLayout::titles, names[member]);
  return layout != nullptr && find_sibling(names, member, layout->users) != kNone ? "latin1" : "";
}

constexpr size_t kMaxConcatenatedBytes = 64 << 20;

/// Returns the file, or the selected members of an archive.
std::vector<FileContent> open_path(const std::string& path, const std::string& encoding, MemberKind kind,
                                   std::vector<Source>& titles) {
  const MemberPath parts(path);
  const FileContent file = load_file(parts.file, encoding);
  if (!is_archive(file.view())) {
    if (parts.member.empty()) return {file};
    throw InputError(
        fmt::format("{}: no such file, and {} is not an archive; check the path", path, file.name));
  }
  const std::vector<std::string> names = list_member_names(file);
  auto [indices, titles_index] = select_members(file.name, names, parts.member, kind);
  if (titles_index != kNone) indices.push_back(titles_index);
  std::vector<FileContent> members = extract_members(file, indices);
  if (FileContent& last = members.back(); encoding.empty()) {
    last.encoding = get_published_encoding(names, indices.back());
    last.has_published_encoding = !last.encoding.empty();
  }
  if (titles_index != kNone) {
    titles.emplace_back(std::make_shared<const FileContent>(std::move(members.back())));
    members.pop_back();
  }
  return members;
}

/// Returns a name that is equal for all paths to one file or member.
std::string get_canonical_name(const std::string& path, std::string_view name) {
  const std::string file = MemberPath(path).file;
  if (name.starts_with(file)) name.remove_prefix(file.size());
  std::error_code unresolved;
  const std::string resolved = std::filesystem::canonical(file, unresolved).string();
  return (unresolved ? file : resolved) + std::string(name);
}

}  // namespace

MemberPath::MemberPath(const std::string& path) : file(path) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) return;
  for (size_t colon = path.find(':'); colon != std::string::npos; colon = path.find(':', colon + 1)) {
    const std::string before = path.substr(0, colon);
    if (before != "-" &&
        (!std::filesystem::exists(before, ignored) || std::filesystem::is_directory(before, ignored)))
      continue;
    file = before;
    member = path.substr(colon + 1);
    return;
  }
}

std::vector<Source> for_each_log_text(const Source& source,
                                      const std::function<void(TextFile)>& process_file) {
  std::vector<Source> titles;
  std::vector<TextFile> pending;
  size_t pending_bytes = 0;
  std::set<std::string> seen;
  const auto flush = [&] {
    pending_bytes = 0;
    if (pending.empty()) return;
    TextFile file = TextFile::concatenate(std::exchange(pending, {}));
    const std::shared_ptr<const MappedFile> mapping = file.get_mapping();
    read_and_verify(mapping.get(), [&] { process_file(std::move(file)); });
  };
  for (const std::string& path : source.paths()) {
    for (FileContent& content : open_path(path, source.encoding(), MemberKind::kLog, titles)) {
      if (!seen.insert(get_canonical_name(path, content.name)).second)
        throw InputError(
            fmt::format("{}: it is given twice, so its rows would count twice; give it once", content.name));
      TextFile file(std::move(content));
      const bool is_block_file = BlockTable::matches_format(file.text());
      if (!is_block_file || pending_bytes + file.text().size() > kMaxConcatenatedBytes) flush();
      pending_bytes += file.text().size();
      pending.push_back(std::move(file));
      if (!is_block_file) flush();
    }
  }
  flush();
  return titles;
}

TextFile open_text(const Source& source, MemberKind kind) {
  if (source.content() != nullptr) return TextFile(*source.content());
  if (source.paths().size() != 1)
    throw InputError(fmt::format("{}: only a log may come in several files; give one", source.name()));
  std::vector<Source> ignored;
  return TextFile(open_path(source.paths()[0], source.encoding(), kind, ignored)[0]);
}

}  // namespace tpgr

#include "model/users_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/archive.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

namespace fs = std::filesystem;

constexpr ArchiveFormat kUsersFormat{"TPGRUSER", 1, "users file"};

/// Resolves symbolic links, so that every name of a model has the same users file.
fs::path get_users_path(const fs::path& model_path) {
  return resolve_path(model_path) += ".users";
}

fs::path get_staging_path(const fs::path& users_path, std::uint64_t identity) {
  return fmt::format("{}.{:016x}", users_path.native(), identity);
}

std::shared_ptr<const FileDescriptor> open_users_file(const fs::path& path) {
  return std::make_shared<const FileDescriptor>(path, O_RDONLY | O_NONBLOCK);
}

/// Returns 0 unless `file` is a users file. Sections are sorted by name, so "identity" is the first.
std::uint64_t read_identity(const FileDescriptor& file) {
  const std::optional<ArchivePrefix> prefix = read_archive_prefix(file, kUsersFormat);
  return prefix ? prefix->first_value : 0;
}

/// Returns null if neither file has `identity`. A concurrent save renames the staged file, so it is tried
/// first.
std::shared_ptr<const FileDescriptor> find_users_file(const fs::path& path, std::uint64_t identity) {
  for (const fs::path& candidate : {get_staging_path(path, identity), path}) {
    if (auto file = open_users_file(candidate); read_identity(*file) == identity) return file;
  }
  return nullptr;
}

[[noreturn]] void throw_mismatch(const fs::path& name) {
  throw InputError(
      fmt::format("{}: does not match the model; restore the users file that was written with this model, or "
                  "remove this one",
                  name.string()));
}

/// Returns the data that `archive` now refers to, or null if there is none to store.
std::shared_ptr<const UserData> add_users(const LearnedUsers& users, ArchiveWriter& archive) {
  std::shared_ptr<const UserData> data = users.identity == 0 ? nullptr : users.load_data();
  if (data) {
    archive("identity", users.identity);
    archive("users", *data);
  }
  return data;
}

/// Removes the users file, and any that a crash left staged, unless it has `identity`.
void remove_stale_users_files(const fs::path& path, std::uint64_t identity) {
  std::error_code ignored;
  std::vector<fs::path> candidates{path};
  for (const fs::path& file : fs::directory_iterator(path.parent_path(), ignored)) {
    if (file.stem() == path.filename()) candidates.push_back(file);
  }
  for (const fs::path& file : candidates) {
    if (!has_format(file, kUsersFormat)) continue;
    const std::uint64_t found = read_identity(*open_users_file(file));
    if (found != identity && (file == path || file == get_staging_path(path, found))) fs::remove(file);
  }
}

}  // namespace

UsersFile::UsersFile(const fs::path& model_path)
    : path_(get_users_path(model_path)), file_(open_users_file(path_)) {}

void UsersFile::attach_to(LearnedUsers& users) const {
  if (users.data_loader || users.identity == 0) return;
  const std::uint64_t identity = users.identity;
  const auto opened = read_identity(*file_) == identity ? file_ : find_users_file(path_, identity);
  users.has_rows = opened != nullptr;
  users.file_name = path_;
  users.data_loader = [opened, identity, path = path_]() -> std::shared_ptr<const UserData> {
    const auto file = opened && read_identity(*opened) == identity ? opened : find_users_file(path, identity);
    if (file) return parse_users(path, read_file(*file, path), identity);
    if (open_users_file(path)->get() >= 0) throw_mismatch(path);
    return nullptr;
  };
}

std::shared_ptr<const UserData> parse_users(const fs::path& name, Array<char> content,
                                            std::uint64_t identity) {
  ArchiveReader archive(name, std::move(content), kUsersFormat);
  std::uint64_t found = 0;
  archive("identity", found);
  if (found != identity) throw_mismatch(name);
  auto data = std::make_shared<UserData>();
  archive("users", *data);
  return data;
}

std::string serialize_users(const LearnedUsers& users) {
  ArchiveWriter archive;
  const std::shared_ptr<const UserData> data = add_users(users, archive);
  return data ? archive.to_bytes(kUsersFormat) : "";
}

void check_users_destination(const fs::path& model_path, bool force) {
  check_replaceable(get_users_path(model_path), kUsersFormat.magic, kUsersFormat.description, force);
}

void write_with_users(const fs::path& model_path, const LearnedUsers& users,
                      const std::function<void()>& write_model) {
  const fs::path path = get_users_path(model_path);
  const fs::path staged = get_staging_path(path, users.identity);
  const bool was_staged = fs::exists(staged);  // Then the current model may depend on it.
  ArchiveWriter archive;
  const std::shared_ptr<const UserData> data = add_users(users, archive);
  if (data) archive.write(staged, kUsersFormat, FileAccess::kOwnerOnly);
  try {
    write_model();
  } catch (...) {
    if (std::error_code ignored; !was_staged) fs::remove(staged, ignored);
    throw;
  }
  if (data) fs::rename(staged, path);
  remove_stale_users_files(path, users.identity);
  sync_directory(path.parent_path());
}

}  // namespace tpgr

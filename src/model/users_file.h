// The users file, MODEL.users. Two files cannot be replaced atomically, so a save writes
// MODEL.users.IDENTITY, replaces MODEL, and renames the first file to MODEL.users. A reader opens the one
// with its model's identity.
#pragma once

#include <filesystem>
#include <functional>

#include "base/files.h"
#include "dataset/learned_users.h"

namespace tpgr {

/// The users file beside a model that is being loaded. Create it before reading the model, so that a
/// concurrent save cannot leave the old model with only the new users file.
class UsersFile {
 public:
  explicit UsersFile(const std::filesystem::path& model_path);

  /// Makes `users` read the file lazily, unless it has data already or needs none. The file is kept open,
  /// so a later save to the same path does not affect this model.
  void attach_to(LearnedUsers& users) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const FileDescriptor> file_;
};

/// Throws InputError if `content` is corrupt or has another identity. `name` is for the message.
std::shared_ptr<const UserData> parse_users(const std::filesystem::path& name, Array<char> content,
                                            std::uint64_t identity);
/// Returns the content of the users file, or an empty string if there is no data to store.
std::string serialize_users(const LearnedUsers& users);

/// Throws InputError if saving a model at `model_path` would overwrite a file of another type.
void check_users_destination(const std::filesystem::path& model_path, bool force);

/// Writes the users file around a call of `write_model`, and removes any that belongs to an earlier model.
/// The caller holds the PathLock of `model_path`.
void write_with_users(const std::filesystem::path& model_path, const LearnedUsers& users,
                      const std::function<void()>& write_model);

}  // namespace tpgr

#pragma once

#include <functional>
#include <memory>

#include "dataset/user_data.h"

namespace tpgr {

/// A model's reference to its UserData, which is in a separate file. The model file has no per-user data.
struct LearnedUsers {
  std::uint64_t count = 0;
  /// `UserData::compute_identity`, or 0 with `forget_rows`. Catalog edits and online learning preserve it.
  std::uint64_t identity = 0;
  /// Sorted hashes of the items removed since the UserData was created. Their stored events are ignored, even
  /// if the items have been added again.
  Array<std::uint64_t> erased_items;

  // The following members are not serialized.
  std::function<std::shared_ptr<const UserData>()> data_loader;
  bool has_rows = false;  ///< Whether the data was known to exist when the model was created or loaded.
  std::string file_name = "MODEL.users";  ///< For messages.

  static LearnedUsers from_data(UserData data) {
    LearnedUsers users{.count = data.size(), .identity = data.compute_identity()};
    users.set_data(std::make_shared<const UserData>(std::move(data)));
    return users;
  }

  size_t size() const { return count; }
  void set_data(std::shared_ptr<const UserData> data) {
    data_loader = [data = std::move(data)] { return data; };
    has_rows = true;
  }
  /// Returns null if there is no data. Throws InputError if the users file is corrupt or another model's.
  std::shared_ptr<const UserData> load_data() const { return data_loader ? data_loader() : nullptr; }
  /// Returns a message that explains why there is no data, and how to fix that.
  std::string describe_missing_data() const {
    if (identity != 0)
      return file_name +
             " is missing or unreadable; copy the users file that was written with this model there";
    return "the model was trained with " + format_switch("forget-rows") +
           ", so it has no users file; train again without it";
  }

  static void serialize(auto& self, auto& archive) {
    archive("count", self.count);
    archive("identity", self.identity);
    archive("erased_items", self.erased_items);
  }
  bool is_valid() const { return count < kNone && std::ranges::is_sorted(erased_items); }
};

}  // namespace tpgr

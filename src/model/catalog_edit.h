#pragma once

#include <optional>

#include "model/model_state.h"
#include "tpgr/update.h"

namespace tpgr {

/// The part of `edit_catalog` that updates the users file. The constructor's arguments must outlive it.
class UserUpdate {
 public:
  /// Reads the model's users file. Throws InputError if `options.data` needs it and there is none.
  UserUpdate(const ModelState& old, const UpdateOptions& options, std::vector<std::string>& notes);

  /// Reads `options.data` and adds its new items to `catalog`, except for previously removed ones.
  void read_log(const ReadOptions& read_options, Catalog& catalog);

  /// Once `next.catalog` is final, sets `next.users` and the `rewards` of all its users, and returns the
  /// number of user-item pairs with new feedback.
  size_t apply(std::span<const ItemId> old_to_new_index, ModelState& next, CsrMatrix& rewards);

 private:
  void drop_unusable_rows(const Catalog& catalog, std::span<const ItemId> item_indices);
  size_t append_log(std::span<const ItemId> item_indices, ModelState& next, CsrMatrix& rewards);

  const ModelState& old_;
  const UpdateOptions& options_;
  std::vector<std::string>& notes_;
  std::shared_ptr<const UserData> stored_;
  std::optional<Log> log_;
};
/// Applies the `add`, `remove`, `data` and `vectors` options of `update`.
UpdateResult edit_catalog(const ModelState& model, const UpdateOptions& options,
                          const ReadOptions& read_options, const Callbacks& callbacks);

}  // namespace tpgr

#pragma once

#include "dataset/raw_events.h"

namespace tpgr {

/// The content of a model's users file. It refers to items by id, so it stays valid when the catalog changes.
struct UserData {
  Array<std::uint64_t> hashes;  ///< Sorted hashes of the user ids. Their order defines the user indices.
  TextList ids;                 ///< Empty for a user from a format 1 model, which stored only hashes.
  TextList item_ids;
  /// Users x item_ids, with one entry per log row, including repeats. `reward` holds the raw value. A user's
  /// entries are sorted by time if all have one, and otherwise in order of arrival.
  CsrMatrix events;
  Array<double> times;             ///< Unix seconds for each event, or NaN if it has none. Empty if none has.
  Array<FileDigest> file_digests;  ///< Identify the source files that had no times.
  std::string attribute_keys;      ///< The keys of `user_features` as a tuple; see context_table.h.
  TextList attributes;             ///< A tuple per user, if there are keys.

  size_t size() const { return hashes.size(); }
  /// Returns the user's index, or kNone.
  UserId find_user(std::string_view id) const;
  /// Rewrites each of `users` that is stored only in its alternate form, such as `7.0` for `7`.
  void normalize_ids(IdTable& users, std::vector<std::string>& notes) const;
  /// Stores each user's row of `table`, whose rows are those of `table_users`.
  void set_attributes(const ContextTable& table, const IdTable& table_users);
  /// Returns a non-zero hash of the users and their events in order. It leaves out `times` and
  /// `file_digests`, so that a model's bytes depend neither on the precision of times nor on how rows were
  /// split into files.
  std::uint64_t compute_identity() const;
  /// Returns the index in `catalog_ids` of each of `item_ids`, or kNone if it is absent or its hash is among
  /// the sorted `erased_items`.
  std::vector<ItemId> map_items(const IdTable& catalog_ids,
                                std::span<const std::uint64_t> erased_items) const;
  /// Returns the merged rewards for training, users x `item_count`. Item i becomes item_indices[i], or is
  /// dropped if that is kNone.
  CsrMatrix compute_rewards(std::span<const ItemId> item_indices, size_t item_count,
                            const RewardScale& scale) const;

  static void serialize(auto& self, auto& archive) {
    archive("hashes", self.hashes);
    archive("ids", self.ids);
    archive("item_ids", self.item_ids);
    archive("event_starts", self.events.starts);
    archive("events", self.events.entries);
    archive("times", self.times);
    archive("file_digests", self.file_digests);
    if (archive.has_optional_section("attribute_keys", !self.attribute_keys.empty())) {
      archive("attribute_keys", self.attribute_keys);
      archive("attributes", self.attributes);
    }
  }
  bool is_valid() const;
};

/// Returns (hash of id, user) for each of `users`, sorted like `UserData::hashes`.
std::vector<std::pair<std::uint64_t, UserId>> sort_by_hash(const IdTable& ids, std::span<const UserId> users);

/// Inverts `RewardScale::compute_reward` in place, for entries whose raw values are unknown.
void convert_to_values(std::span<SparseEntry> entries, const RewardScale& scale);

/// Returns the UserData of `users`. If `raw_events` is null, it uses the dataset's merged entries as events.
UserData make_user_data(const Dataset& dataset, const RawEvents* raw_events, std::span<const UserId> users);

}  // namespace tpgr

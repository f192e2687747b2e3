#include "io/logs/repeated_files.h"

#include <bit>
#include <map>
#include <set>

#include "base/archive.h"

namespace tpgr {
namespace {

struct FileRows {
  std::span<RowBlock> blocks;
  size_t row_count = 0;
  /// The digests of the first n rows, for each n that is the length of some file. The last covers this file.
  std::vector<FileDigest> prefixes;
};

std::vector<FileRows> split_into_files(std::span<RowBlock> blocks, std::vector<size_t> block_ends) {
  block_ends.push_back(blocks.size());
  std::vector<FileRows> files;
  for (size_t begin = 0; const size_t end : block_ends) {
    FileRows file{blocks.subspan(begin, end - begin)};
    for (const RowBlock& block : file.blocks) file.row_count += block.users.size();
    if (file.row_count > 0) files.push_back(file);
    begin = end;
  }
  return files;
}

Array<std::uint64_t> hash_ids(const IdTable& ids) {
  Array<std::uint64_t> hashes(ids.size());
  for (size_t index = 0; index < ids.size(); ++index) hashes[index] = hash_bytes(ids[index]);
  return hashes;
}

void compute_prefixes(std::span<FileRows> files, std::span<const FileDigest> learned, const Log& log) {
  std::set<size_t> lengths{SIZE_MAX};
  for (const FileRows& file : files) lengths.insert(file.row_count);
  for (const FileDigest& digest : learned) lengths.insert(digest.row_count);
  const Array<std::uint64_t> user_hashes = hash_ids(log.users);
  const Array<std::uint64_t> item_hashes = hash_ids(log.items);
  parallel_for(files.size(), [&](size_t index) {
    FileDigest digest{};
    auto next_length = lengths.upper_bound(0);
    for (const RowBlock& block : files[index].blocks) {
      check_interrupt();
      for (size_t row = 0; row < block.users.size(); ++row) {
        const auto [item, value] = block.entries[row];
        const std::array<std::uint64_t, 5> words{
            digest.row_count, user_hashes[block.users[row]], item_hashes[item],
            std::bit_cast<std::uint32_t>(value),
            block.times.empty() ? 0 : std::bit_cast<std::uint64_t>(block.times[row])};
        digest.hash += hash_bytes({reinterpret_cast<const char*>(words.data()), sizeof words});
        if (++digest.row_count < *next_length) continue;
        files[index].prefixes.push_back(digest);
        ++next_length;
      }
    }
  });
}

/// Removes the rows that satisfy `is_dropped(row_index, user)`, and returns their count.
size_t drop_rows(const FileRows& file, const auto& is_dropped) {
  size_t index = 0;
  size_t dropped_count = 0;
  for (RowBlock& block : file.blocks) {
    size_t kept_count = 0;
    for (size_t row = 0; row < block.users.size(); ++row) {
      if (is_dropped(index++, block.users[row])) continue;
      block.users[kept_count] = block.users[row];
      block.entries[kept_count] = block.entries[row];
      if (!block.times.empty()) block.times[kept_count] = block.times[row];
      if (!block.contexts.empty()) block.contexts[kept_count] = block.contexts[row];
      ++kept_count;
    }
    dropped_count += block.users.size() - kept_count;
    block.users.resize(kept_count);
    block.entries.resize(kept_count);
    if (!block.times.empty()) block.times.resize(kept_count);
    if (!block.contexts.empty()) block.contexts.resize(kept_count);
  }
  return dropped_count;
}

}  // namespace

void drop_repeated_files(std::vector<RowBlock>& blocks, const LearnedFiles* learned, Log& log) {
  std::vector<FileRows> files = split_into_files(blocks, log.file_block_ends);
  if (log.summary.has_times) learned = nullptr;  // `drop_stored_events` deduplicates such rows individually.
  if (files.size() < 2 && learned == nullptr) return;
  const std::span<const FileDigest> learned_digests =
      learned ? learned->digests : std::span<const FileDigest>();
  compute_prefixes(files, learned_digests, log);

  std::map<FileDigest, const FileRows*> first_file_by_digest;
  for (const FileRows& file : files) first_file_by_digest.emplace(file.prefixes.back(), &file);
  std::vector<bool> is_learned_user(log.users.size());
  for (size_t user = 0; user < log.users.size() && !learned_digests.empty(); ++user)
    is_learned_user[user] = learned->has_user(log.users[user]);

  size_t copied_row_count = 0;
  for (const FileRows& file : files) {
    size_t copied_length = 0;
    size_t learned_length = 0;
    for (const FileDigest& prefix : file.prefixes) {
      const auto original = first_file_by_digest.find(prefix);
      if (original != first_file_by_digest.end() && original->second != &file)
        copied_length = prefix.row_count;
      if (std::ranges::contains(learned_digests, prefix)) learned_length = prefix.row_count;
    }
    if (learned != nullptr) log.file_digests.push_back(file.prefixes.back());
    if (copied_length + learned_length == 0) continue;
    const size_t dropped_count = drop_rows(file, [&](size_t index, UserId user) {
      return index < copied_length || (index < learned_length && is_learned_user[user]);
    });
    copied_row_count += copied_length;
    log.learned_row_count += dropped_count - copied_length;
  }
  log.summary.rows -= copied_row_count + log.learned_row_count;
  if (copied_row_count > 0) {
    log.summary.notes.push_back(fmt::format(
        "rows skipped because they are a copy of another of the given files: {}", copied_row_count));
  }
}

}  // namespace tpgr

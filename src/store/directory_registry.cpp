#include <algorithm>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "store/model_registry.h"

namespace tpgr {
namespace {

namespace fs = std::filesystem;

/// Syncs and pauses after each chunk, since the journal's syncs wait for all other writes to the same disk.
void write_throttled(const fs::path& path, std::string_view bytes) {
  constexpr std::size_t kMinChunkBytes = 128 << 10;
  constexpr std::size_t kMaxChunkCount = 200;
  constexpr std::chrono::milliseconds kChunkInterval{4};
  const std::size_t chunk_bytes = std::max(kMinChunkBytes, bytes.size() / kMaxChunkCount);
  std::vector<std::string_view> chunks;
  for (std::size_t offset = 0; offset < bytes.size(); offset += chunk_bytes)
    chunks.push_back(bytes.substr(offset, chunk_bytes));
  write_atomically(path, chunks, FileAccess::kOwnerOnly, kChunkInterval);
}

/// The directory is locked by one server, so only that server changes the manifest, and it holds the lease.
class DirectoryRegistry : public ModelRegistry {
 public:
  explicit DirectoryRegistry(const fs::path& state) : directory_(fs::absolute(state) / "models") {}

  std::optional<std::string> poll_manifest() override {
    if (std::exchange(has_read_, true) || !fs::exists(manifest_path_)) return std::nullopt;
    const Array<char> text = read_file(manifest_path_);
    return std::string(text.data(), text.size());
  }

  bool commit(const Change& change) override try {
    if (fs::create_directory(directory_)) fs::permissions(directory_, fs::perms::owner_all);
    if (!change.new_model_bytes.empty())
      write_throttled(get_model_path(change.retained_models.back()), change.new_model_bytes);
    const std::string_view manifest = change.manifest;
    write_atomically(manifest_path_, {&manifest, 1}, FileAccess::kOwnerOnly);
    // Also removes the temporary files of a crash. A failure here does not undo the commit.
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(directory_, ignored)) {
      const bool is_model = file.extension() == ".tpgr" || file.extension() == ".tmp";
      if (is_model && !std::ranges::contains(change.retained_models, file.stem().string()))
        fs::remove(file, ignored);
    }
    return true;
  } catch (const std::exception& error) {
    throw StoreUnavailable(error);
  }

  StoredModel fetch_model(const std::string& name) override { return get_model_path(name); }
  bool acquire_lease() override { return true; }
  void release_lease() override {}

 private:
  fs::path get_model_path(const std::string& name) const { return directory_ / (name + ".tpgr"); }

  fs::path directory_;
  fs::path manifest_path_ = directory_ / "promotions.json";
  bool has_read_ = false;
};

}  // namespace

std::unique_ptr<ModelRegistry> open_directory_registry(const fs::path& state) {
  return std::make_unique<DirectoryRegistry>(state);
}

}  // namespace tpgr

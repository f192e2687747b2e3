// The container format of model files, users files and checkpoints: named, aligned arrays under one checksum.
// docs/model-file.md gives the layout. A type lists its members once, for both reading and writing:
//
//   static void serialize(auto& self, auto& archive) { archive("weights", self.weights_); }
//   bool is_valid() const;  // Optional; called after reading.
//
// The checksum detects corruption but not a crafted file, so `is_valid` must verify every size and stored
// index that the code relies on. The reader itself rejects non-finite floats.
#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/array_checks.h"
#include "base/files.h"

namespace tpgr {

struct ArchiveFormat {
  std::string_view magic;  ///< Eight bytes.
  std::uint64_t version;
  std::string_view description;         ///< The file type's name in error messages.
  std::uint64_t min_version = version;  ///< The oldest readable version.
};

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
std::string_view view_bytes(const Array<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

/// Returns whether the file starts with the format's magic bytes.
bool has_format(const std::filesystem::path& path, const ArchiveFormat& format);

/// The start of a file, not verified against the checksum.
struct ArchivePrefix {
  std::uint64_t checksum;
  std::uint64_t first_value;  ///< The first eight bytes of the first section, in order of name.
};

/// Returns nothing unless `file` is open and starts with the format's magic bytes.
std::optional<ArchivePrefix> read_archive_prefix(const FileDescriptor& file, const ArchiveFormat& format);

/// Does not copy arrays, so they must outlive the writer.
class ArchiveWriter {
 public:
  template <class T>
  void operator()(std::string_view name, const T& value) {
    const std::string key = prefix_ + std::string(name);
    if constexpr (Scalar<T>) {
      add_copy(key, {reinterpret_cast<const char*>(&value), sizeof(T)});
    } else if constexpr (std::is_same_v<T, std::string>) {
      add_copy(key, value);
    } else if constexpr (requires { view_bytes(value); }) {
      sections_[key] = view_bytes(value);
    } else {
      const std::string outer_prefix = std::exchange(prefix_, key + '.');
      T::serialize(value, *this);
      prefix_ = outer_prefix;
    }
  }

  /// Returns whether `serialize` should process the optional section `name`.
  static bool has_optional_section(std::string_view /*name*/, bool is_present) { return is_present; }

  void write(const std::filesystem::path& path, const ArchiveFormat& format,
             FileAccess access = FileAccess::kInherit) const;
  std::string to_bytes(const ArchiveFormat& format) const;
  /// Returns a hash of the sections added so far.
  std::uint64_t compute_fingerprint() const;

 private:
  /// Passes the file's content to `sink`. The chunks are valid only during the call.
  void emit_chunks(const ArchiveFormat& format,
                   const std::function<void(std::span<const std::string_view>)>& sink) const;
  void add_copy(const std::string& key, std::string_view bytes) { sections_[key] = copies_[key] = bytes; }

  std::string prefix_;
  std::map<std::string, std::string_view> sections_;
  std::map<std::string, std::string> copies_;
};

/// Arrays are not copied: they borrow and share ownership of the reader's buffer. Throws InputError if the
/// file is corrupt.
class ArchiveReader {
 public:
  ArchiveReader(const std::filesystem::path& path, const ArchiveFormat& format);
  /// `name` replaces the path in error messages.
  ArchiveReader(std::filesystem::path name, Array<char> content, const ArchiveFormat& format);

  template <class T>
  void operator()(std::string_view name, T& value) {
    const std::string key = prefix_ + std::string(name);
    if constexpr (Scalar<T>) {
      const std::string_view bytes = get_section(key);
      require(bytes.size() == sizeof(T), key);
      if constexpr (std::is_same_v<T, bool>) {
        value = bytes[0] != 0;
      } else {
        std::memcpy(&value, bytes.data(), sizeof(T));
      }
      if constexpr (std::is_same_v<T, float>) require(std::isfinite(value), key);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = get_section(key);
    } else if constexpr (requires { view_bytes(value); }) {
      using Element = typename T::value_type;
      const std::string_view bytes = get_section(key);
      require(bytes.size() % sizeof(Element) == 0, key);
      value =
          T::borrow({reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)}, file_);
      if constexpr (std::is_same_v<Element, float>) require(all_finite(value), key);
    } else {
      const std::string outer_prefix = std::exchange(prefix_, key + '.');
      T::serialize(value, *this);
      prefix_ = outer_prefix;
      if constexpr (requires { value.is_valid(); }) require(value.is_valid(), key);
    }
  }

  std::uint64_t stored_checksum() const { return checksum_; }
  std::uint64_t stored_version() const { return version_; }
  bool has_optional_section(std::string_view name, bool /*is_present*/) const {
    return sections_.contains(prefix_ + std::string(name));
  }
  /// Throws InputError, naming `part` as corrupt, unless `condition` holds.
  void require(bool condition, std::string_view part) const;

 private:
  std::string_view get_section(const std::string& key) const;

  std::filesystem::path path_;
  ArchiveFormat format_;
  std::shared_ptr<Array<char>> file_;
  std::uint64_t checksum_ = 0;
  std::uint64_t version_ = 0;
  std::string prefix_;
  std::map<std::string, std::string_view> sections_;
};

}  // namespace tpgr

#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "base/array.h"

namespace tpgr {

/// An append-only buffer. It grows with realloc, which remaps the pages of a large block instead of copying.
class ByteBuffer {
 public:
  size_t size() const { return size_; }
  std::string_view view() const { return {bytes_.get(), size_}; }

  /// Returns space for `count` more bytes. `commit` then appends the number actually written.
  char* prepare(size_t count) {
    if (size_ + count > capacity_) reallocate(size_ + size_ / 4 + count);
    return bytes_.get() + size_;
  }
  void commit(size_t count) { size_ += count; }

  std::shared_ptr<const Array<char>> finish() && {
    reallocate(size_ + 1);
    const std::string_view all = view();
    return std::make_shared<Array<char>>(Array<char>::borrow(all, std::move(bytes_)));
  }

 private:
  void reallocate(size_t capacity) {
    char* const old = bytes_.release();
    char* const moved = static_cast<char*>(std::realloc(old, capacity));
    bytes_.reset(moved == nullptr ? old : moved);
    if (moved == nullptr) throw std::bad_alloc();
    capacity_ = capacity;
  }

  std::unique_ptr<char, void (*)(void*)> bytes_{nullptr, std::free};
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tpgr

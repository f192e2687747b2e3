// Storage for anything that grows with the data. An array either owns its memory or borrows it from a loaded
// file's buffer, so that loading a model copies and parses nothing.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>
#include <utility>

#include "base/memory.h"

namespace tpgr {

/// Copies are deep. A borrowed array is read-only until it is copied or grown.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using const_iterator = const T*;

  Array() = default;
  explicit Array(std::size_t size) { resize(size); }
  Array(std::size_t size, T value) : Array(size) { std::fill_n(data_, size, value); }
  explicit Array(std::span<const T> values) { append(values); }
  Array(const Array& other) { append(other); }
  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array other) noexcept {
    swap(other);
    return *this;
  }
  ~Array() = default;

  static Array borrow(std::span<const T> values, const std::shared_ptr<void>& owner) {
    Array array;
    array.owner_ = owner;
    array.data_ = const_cast<T*>(values.data());
    array.size_ = values.size();
    return array;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) { return data_[index]; }
  const T& operator[](std::size_t index) const { return data_[index]; }
  const T& back() const { return data_[size_ - 1]; }
  std::span<T> slice(std::size_t first, std::size_t count) { return {data_ + first, count}; }
  std::span<const T> slice(std::size_t first, std::size_t count) const { return {data_ + first, count}; }

  void reserve(std::size_t capacity) {
    if (capacity <= capacity_) return;
    capacity_ = std::max(capacity, size_);
    auto storage = allocate_zeroed(capacity_ * sizeof(T));
    data_ = std::copy_n(data_, size_, static_cast<T*>(storage.get())) - size_;
    owner_ = std::move(storage);
  }

  /// New elements are zero.
  void resize(std::size_t size) {
    if (size > capacity_) {
      reserve(std::max(size, 2 * size_));
    } else if (size > size_) {
      std::fill(data_ + size_, data_ + size, T{});
    }
    size_ = size;
  }

  void append(std::span<const T> values) {
    if (size_ + values.size() > capacity_) reserve(std::max(size_ + values.size(), 2 * size_));
    std::ranges::copy(values, data_ + size_);
    size_ += values.size();
  }

  void push_back(T value) {
    if (size_ >= capacity_) reserve(2 * size_ + 1);
    data_[size_++] = value;
  }

  bool operator==(const Array& other) const { return std::ranges::equal(*this, other); }

 private:
  void swap(Array& other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::shared_ptr<void> owner_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;  // Zero when borrowed.
};

}  // namespace tpgr

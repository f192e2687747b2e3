#pragma once

#include <nanobind/ndarray.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <span>

namespace tpgr::python {

namespace nb = nanobind;

template <class T>
using InputArray = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> to_span(const InputArray<T>& array) {
  return {array.data(), array.size()};
}

/// Returns a NumPy array that owns its memory, after `fill(span)` has initialized it.
template <class T>
nb::object make_array(std::initializer_list<std::size_t> shape, auto&& fill) {
  std::size_t size = 1;
  for (const std::size_t length : shape) size *= length;
  auto values = std::make_unique_for_overwrite<T[]>(size);
  fill(std::span(values.get(), size));
  const nb::capsule owner(values.get(), [](void* memory) noexcept { delete[] static_cast<T*>(memory); });
  return nb::cast(nb::ndarray<nb::numpy, T>(values.release(), shape, owner));
}

template <class Values>
nb::object to_array(const Values& values) {
  return make_array<typename Values::value_type>({values.size()},
                                                 [&](auto copy) { std::ranges::copy(values, copy.begin()); });
}

}  // namespace tpgr::python

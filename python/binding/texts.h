// String conversions. The library's strings are bytes from users' files, and may not be valid UTF-8.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

namespace tpgr::python {

namespace nb = nanobind;

/// Decodes for display: invalid bytes become U+FFFD.
nb::object to_text(std::string_view text);
nb::list to_texts(const std::vector<std::string>& texts);

/// Returns an int if `integer`, or else a str that `from_id` converts back to the same bytes.
nb::object to_id(std::string_view id, bool integer);
nb::list to_ids(const std::vector<std::string>& ids, bool integers);
/// Takes a str or any kind of integer; anything else is a TypeError.
std::string from_id(nb::handle id);

/// Throws a TypeError that gives the type of `value` and the `expected` one.
[[noreturn]] void throw_type_error(std::string_view name, nb::handle value, std::string_view expected);

}  // namespace tpgr::python

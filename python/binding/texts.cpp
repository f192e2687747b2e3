#include "texts.h"

#include <charconv>

namespace tpgr::python {
namespace {

nb::object steal_or_throw(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace

nb::object to_text(std::string_view text) {
  return steal_or_throw(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::list to_texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_text(text));
  return list;
}

nb::object to_id(std::string_view id, bool integer) {
  if (!integer) return steal_or_throw(PyUnicode_DecodeUTF8(id.data(), std::ssize(id), "surrogateescape"));
  if (long long value = 0; std::from_chars(id.begin(), id.end(), value).ec == std::errc())
    return nb::int_(value);
  return steal_or_throw(PyLong_FromString(std::string(id).c_str(), nullptr, 10));
}

nb::list to_ids(const std::vector<std::string>& ids, bool integers) {
  nb::list list;
  for (const std::string& id : ids) list.append(to_id(id, integers));
  return list;
}

std::string from_id(nb::handle id) {
  if (PyUnicode_Check(id.ptr())) {
    const nb::bytes bytes(steal_or_throw(PyUnicode_AsEncodedString(id.ptr(), "utf-8", "surrogateescape")));
    return {bytes.c_str(), bytes.size()};
  }
  if (PyIndex_Check(id.ptr()) == 0 || PyBool_Check(id.ptr()))
    throw_type_error("an id", id, "a str or an int");
  const nb::object number = steal_or_throw(PyNumber_Index(id.ptr()));
  if (long long value = 0; nb::try_cast(number, value)) return std::to_string(value);
  return nb::str(number).c_str();
}

void throw_type_error(std::string_view name, nb::handle value, std::string_view expected) {
  const std::string message =
      std::string(name) + " has type " + nb::inst_name(value).c_str() + "; give " + std::string(expected);
  throw nb::type_error(message.c_str());
}

}  // namespace tpgr::python

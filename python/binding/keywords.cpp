#include "binding.h"

namespace tpgr::python {

void read_keyword(const std::string& keyword, nb::handle object, bool& value) {
  if (!nb::try_cast(object, value)) throw_type_error(keyword, object, "True or False");
}

void read_keyword(const std::string& keyword, nb::handle object, std::int64_t& value) {
  if (PyIndex_Check(object.ptr()) == 0) throw_type_error(keyword, object, "an int");
  if (!nb::try_cast(object, value))
    throw InputError(keyword + " does not fit 64 bits; give a smaller number");
}

void read_keyword(const std::string& keyword, nb::handle object, double& value) {
  if (!nb::try_cast(object, value)) throw_type_error(keyword, object, "a number");
}

void read_keyword(const std::string& keyword, nb::handle object, std::string& value) {
  std::filesystem::path path;
  if (nb::isinstance<nb::str>(object)) {
    value = from_id(object);
  } else if (nb::try_cast(object, path)) {
    value = path.string();
  } else {
    throw_type_error(keyword, object, "a str");
  }
}

void reject_unknown_keywords(const nb::dict& keywords, const std::vector<std::string>& known) {
  for (const auto [key, value] : keywords) {
    if (std::ranges::contains(known, from_id(key))) continue;
    std::string message = "unexpected keyword " + std::string(nb::repr(key).c_str()) + "; the options are";
    for (const std::string& keyword : known) message += (keyword == known.front() ? " " : ", ") + keyword;
    throw nb::type_error(message.c_str());
  }
}

}  // namespace tpgr::python

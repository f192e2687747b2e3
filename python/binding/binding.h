// The binding only converts data and releases the GIL. python/tpgr wraps it in the documented interface.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "keywords.h"
#include "long_call.h"
#include "texts.h"
#include "tpgr/tpgr.h"

namespace tpgr::python {

void bind_export(nb::module_& module);
void bind_evaluation(nb::module_& module);
void bind_model(nb::module_& module);
void bind_session(nb::module_& module);
void bind_simulator(nb::module_& module);
void bind_study(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_training(nb::module_& module);
void bind_tree_policy(nb::module_& module);

/// Converts a Python argument to a Source, which is empty for None. `role` is its name in messages.
Source to_source(const std::string& role, nb::handle object);

/// Returns (JSON, text) of a result, as the command line prints them.
nb::tuple to_json_and_text(const auto& result) {
  return nb::make_tuple(to_text(as_json(result)), to_text(as_text(result)));
}

}  // namespace tpgr::python

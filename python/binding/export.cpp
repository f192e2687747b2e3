#include "binding.h"
#include "tpgr/decision_log.h"

namespace tpgr::python {

void bind_export(nb::module_& module) {
  module.attr("default_wait") = LogOptions().wait;
  module.def("export_log", [](const std::filesystem::path& state, const std::filesystem::path& path,
                              double wait, bool force) {
    return LongCall().run([&] { return save_log(state.string(), {.wait = wait}, path, force); });
  });
}

}  // namespace tpgr::python

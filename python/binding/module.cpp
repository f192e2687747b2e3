#include "binding.h"

namespace tpgr::python {
namespace {

void bind_errors(nb::module_& module) {
  PyObject* const input_error = PyErr_NewExceptionWithDoc(
      "tpgr.InputError",
      "An invalid file, option or argument. The message gives the location and how to correct it.",
      PyExc_ValueError, nullptr);
  module.attr("InputError") = nb::handle(input_error);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const InputError& error) {
          PyErr_SetObject(static_cast<PyObject*>(type), to_text(error.what()).ptr());
        }
      },
      input_error);
}

void bind_options(nb::module_& module) {
  nb::dict options;
  options["Read"] = describe_options<ReadOptions>();
  options["Train"] = describe_options<TrainOptions>();
  options["Recommend"] = describe_options<RecommendOptions>();
  options["Evaluate"] = describe_options<EvalOptions>();
  options["Estimate"] = describe_options<LogEvalOptions>();
  options["Update"] = describe_options<UpdateOptions>();
  options["Compare"] = describe_options<CompareOptions>();
  options["Policy"] = describe_options<PolicyOptions>();
  module.attr("options") = options;
}

}  // namespace
}  // namespace tpgr::python

NB_MODULE(_core, module) {
  using namespace tpgr::python;
  // Objects that a daemon thread or a traceback holds at exit are not leaks.
  nb::set_leak_warnings(false);
  module.attr("version") = TPGR_VERSION;
  bind_errors(module);
  bind_options(module);
  bind_tables(module);
  bind_model(module);
  bind_evaluation(module);
  bind_session(module);
  bind_training(module);
  bind_study(module);
  bind_simulator(module);
  bind_tree_policy(module);
  bind_export(module);
}

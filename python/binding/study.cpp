#include "binding.h"

namespace tpgr::python {
namespace {

/// Returns ((JSON, text), HTML).
nb::tuple compare_methods(nb::handle data, nb::handle title,
                          const std::optional<std::filesystem::path>& config,
                          const std::vector<CustomMethod>& custom, const nb::dict& keywords,
                          nb::handle on_read, nb::handle progress) {
  CompareOptions options;
  if (config) read_config(*config, options);
  set_options(keywords, options, options.reading);
  check_study(options, custom);
  const auto log = to_source("data", data);
  LongCall call(progress);
  const Data rows = call.run(
      [&] { return Data::read(log, options.reading, options.items, options.threads).logged_items_only(); });
  on_read(to_json_and_text(rows.summary()));

  const Study study = call.run([&] { return compare(rows, options, call.callbacks(), custom); });
  return nb::make_tuple(nb::make_tuple(to_text(render_json(study)), to_text(render_text(study))),
                        to_text(render_html(study, from_id(title))));
}

}  // namespace

void bind_study(nb::module_& module) {
  // An opaque handle, created by `custom_method`.
  nb::class_<CustomMethod>(module, "CustomMethod").def_ro("name", &CustomMethod::name);
  module.def("compare", compare_methods, nb::arg("data"), nb::arg("title"), nb::arg("config").none(),
             nb::arg("custom"), nb::arg("keywords"), nb::arg("on_read"), nb::arg("progress").none());
  module.def("check_report_destination", check_report_destination);
  module.def("save_report", [](std::string_view page, const std::filesystem::path& path, bool force) {
    LongCall().run([&] { save_report(page, path, force); });
  });
}

}  // namespace tpgr::python

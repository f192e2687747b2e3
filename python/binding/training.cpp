#include "binding.h"

namespace tpgr::python {
namespace {

nb::tuple inspect_data(nb::handle data, const nb::dict& keywords) {
  ReadOptions read_options;
  set_options(keywords, read_options);
  const auto log = to_source("data", data);
  return to_json_and_text(LongCall().run([&] { return Data::inspect(log, read_options); }));
}

nb::tuple train_model(nb::handle data, nb::handle items,
                      const std::optional<std::filesystem::path>& checkpoint, const nb::dict& keywords,
                      nb::handle on_read, nb::handle progress) {
  TrainOptions options;
  ReadOptions read_options;
  set_options(keywords, options, read_options);
  const auto log = to_source("data", data);
  const auto item_table = to_source("items", items);
  LongCall call(progress);
  const Data rows = call.run([&] { return Data::read(log, read_options, item_table, options.threads); });
  on_read(to_json_and_text(rows.summary()));

  if (checkpoint) call.enable_graceful_stop();
  const auto started = std::chrono::steady_clock::now();
  const TrainResult result =
      call.run([&] { return train(rows, options, call.callbacks(), checkpoint.value_or("")); });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
  return nb::make_tuple(
      result.model,
      nb::make_tuple(to_text(as_json(result, rows.summary(), seconds.count())), to_text(as_text(result))));
}

nb::tuple update_model(const Model& model, const nb::dict& keywords, nb::handle progress) {
  UpdateOptions options;
  ReadOptions read_options;
  set_options(keywords, options, read_options);
  LongCall call(progress);
  const UpdateResult result =
      call.run([&] { return update(model, options, read_options, call.callbacks()); });
  return nb::make_tuple(result.model, to_json_and_text(result));
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Progress>(module, "Progress", "A progress report from a long-running call.")
      .def_ro("stage", &Progress::stage)
      .def_ro("episodes", &Progress::episodes, "The number of episodes so far in this stage.")
      .def_ro("validation", &Progress::validation, "The latest validation score, or None.")
      .def_ro("best", &Progress::best, "The best validation score in this stage, or None.")
      .def_ro("fixed_list", &Progress::fixed_list, "The non-personalized baseline's score, or None.")
      .def("__repr__", [](const Progress& self) { return to_text(as_text(self)); });

  module.def("inspect", inspect_data);
  module.def("train", train_model, nb::arg("data").none(), nb::arg("items").none(),
             nb::arg("checkpoint").none(), nb::arg("keywords"), nb::arg("on_read"),
             nb::arg("progress").none());
  module.def("update", update_model, nb::arg("model"), nb::arg("keywords"), nb::arg("progress").none());
}

}  // namespace tpgr::python

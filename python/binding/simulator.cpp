// Steps take microseconds, so they hold the GIL, which also makes a simulator thread-safe.
#include "arrays.h"
#include "binding.h"
#include "gil.h"

namespace tpgr::python {
namespace {

Simulator open_simulator(nb::handle data, std::size_t environment_count, const nb::dict& keywords,
                         nb::handle on_read) {
  WorldOptions options;
  ReadOptions read_options;
  set_options(keywords, options, read_options);
  const auto log = to_source("data", data);
  const Data rows = LongCall().run([&] { return Data::read(log, read_options, {}, options.threads); });
  on_read(to_json_and_text(rows.summary()));
  return LongCall().run([&] { return Simulator(rows, options, environment_count); });
}

nb::object observe_all(const Simulator& simulator) {
  return make_array<float>({simulator.seats(), simulator.observation_size()},
                           [&](std::span<float> rows) { simulator.observe(rows); });
}

/// Returns Gymnasium's step tuple. `field(member)` converts a member of VisitStep to a scalar or an array.
nb::tuple make_step_result(const nb::object& observed, auto&& field) {
  nb::dict info;
  info["reaction"] = field(&VisitStep::reaction);
  info["reacted"] = field(&VisitStep::reacted);
  info["repeat"] = field(&VisitStep::repeat);
  return nb::make_tuple(observed, field(&VisitStep::reward), field(&VisitStep::left),
                        field(&VisitStep::out_of_steps), info);
}

nb::tuple step_one(Simulator& simulator, std::int64_t item) {
  VisitStep step;
  simulator.step({&item, 1}, Restart::kNever, {&step, 1});
  return make_step_result(make_array<float>({simulator.observation_size()},
                                            [&](std::span<float> row) { simulator.observe(row); }),
                          [&](auto member) { return step.*member; });
}

nb::tuple step_all(Simulator& simulator, const InputArray<std::int64_t>& items, bool restart) {
  std::vector<VisitStep> steps(simulator.seats());
  simulator.step(to_span(items), restart ? Restart::kNextStep : Restart::kNever, steps);
  return make_step_result(observe_all(simulator), [&]<class T>(T VisitStep::* member) {
    using Wide = std::conditional_t<std::is_same_v<T, float>, double, T>;
    return make_array<Wide>({steps.size()}, [&](std::span<Wide> values) {
      std::ranges::transform(steps, values.begin(), member);
    });
  });
}

/// Delegates to a tpgr._policy.PolicyAdapter.
class PythonPolicy final : public CustomPolicy {
 public:
  explicit PythonPolicy(nb::object adapter) : adapter_(std::move(adapter)) {}

  void fit(const TrainingRows& rows, std::int64_t seed) override {
    with_gil([&] {
      adapter_.attr("fit")(to_ids(rows.item_ids, rows.integer_ids), to_array(rows.users),
                           to_array(rows.items), to_array(rows.rewards), seed);
    });
  }
  void reset() override {
    with_gil([&] { adapter_.attr("reset")(); });
  }
  void observe(std::uint32_t item, std::optional<float> reward) override {
    with_gil([&] { adapter_.attr("observe")(item, reward); });
  }
  std::vector<std::uint32_t> choose(std::size_t k) override {
    std::vector<std::uint32_t> chosen;
    std::string error;
    with_gil([&] {
      const nb::object result = adapter_.attr("choose")(k);
      if (!nb::try_cast(result, chosen)) error = from_id(result);
    });
    // An InputError skips this policy, whereas a Python exception would end the study.
    if (!error.empty()) throw InputError(error);
    return chosen;
  }

 private:
  nb::object adapter_;
};

}  // namespace

void bind_simulator(nb::module_& module) {
  nb::class_<Simulator>(module, "Simulator")
      .def_static("open", open_simulator, nb::arg("data").none(), nb::arg("seats"), nb::arg("keywords"),
                  nb::arg("on_read"))
      .def_prop_ro("users", &Simulator::users)
      .def_prop_ro("items", &Simulator::items)
      .def_prop_ro("observation_size", &Simulator::observation_size)
      .def("item_ids", [](const Simulator& self) { return to_ids(self.item_ids(), self.integer_ids()); })
      .def("item_vectors", [](const Simulator& self) { return to_array(self.item_vectors()); })
      .def("topics", [](const Simulator& self) { return to_array(self.topics()); })
      .def("seed", &Simulator::seed)
      .def("start", &Simulator::start, nb::arg("environment"), nb::arg("user") = nb::none())
      .def("step", step_all)
      .def("step_one", step_one)
      .def("observe", observe_all)
      .def("unseen", [](const Simulator& self) {
        return make_array<bool>({self.seats(), self.items()},
                                [&](std::span<bool> masks) { self.unseen(masks); });
      });
  // The result outlives the study, so the policy's last reference is dropped with the GIL held.
  module.def("custom_method", [](std::string name, nb::object adapter) {
    return CustomMethod{std::move(name), std::make_shared<PythonPolicy>(std::move(adapter))};
  });
}

}  // namespace tpgr::python

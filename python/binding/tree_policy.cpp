#include "arrays.h"
#include "binding.h"
#include "gil.h"

namespace tpgr::python {
namespace {

/// Delegates to a tpgr._env_adapter.EnvAdapter, which validates the shapes.
class PythonEnvironment final : public Environment {
 public:
  explicit PythonEnvironment(nb::handle vector_env)
      : vector_env_(vector_env),
        count_(nb::cast<std::size_t>(vector_env.attr("count"))),
        spaces_{nb::cast<std::vector<std::size_t>>(vector_env.attr("shape")),
                nb::cast<std::size_t>(vector_env.attr("actions")),
                nb::cast<std::int64_t>(vector_env.attr("first_action"))} {}

  Spaces spaces() const override { return spaces_; }
  std::size_t copies() const override { return count_; }

  void reset(std::optional<std::uint32_t> seed, std::span<float> observations) override {
    with_gil([&] { copy_observations(vector_env_.attr("reset")(seed), observations); });
  }

  void step(std::span<const std::int64_t> actions, std::span<float> observations,
            std::span<Step> steps) override {
    with_gil([&] {
      const nb::object results = vector_env_.attr("step")(to_array(actions));
      copy_observations(results[0], observations);
      const auto rewards = nb::cast<InputArray<float>>(results[1]);
      const auto ended = nb::cast<InputArray<bool>>(results[2]);
      for (std::size_t copy = 0; copy < count_; ++copy)
        steps[copy] = {rewards.data()[copy], ended.data()[copy]};
    });
  }

 private:
  static void copy_observations(const nb::object& array, std::span<float> observations) {
    std::copy_n(nb::cast<InputArray<float>>(array).data(), observations.size(), observations.begin());
  }

  nb::handle vector_env_;
  std::size_t count_;
  Spaces spaces_;
};

nb::tuple train_in_environment(nb::handle vector_env, const InputArray<float>& vectors,
                               const nb::dict& keywords, nb::handle progress) {
  PolicyOptions options;
  set_options(keywords, options);
  PythonEnvironment environment(vector_env);
  LongCall call(progress);
  const PolicyResult result =
      call.run([&] { return train_policy(environment, options, to_span(vectors), call.callbacks()); });
  return nb::make_tuple(result.policy, nb::make_tuple(result.validation, result.episodes, result.stopped));
}

}  // namespace

void bind_tree_policy(nb::module_& module) {
  using Path = std::filesystem::path;
  nb::class_<TreePolicy>(module, "TreePolicy")
      .def_static("load",
                  [](const Path& path) { return LongCall().run([&] { return TreePolicy::load(path); }); })
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes) { return TreePolicy::from_bytes({bytes.c_str(), bytes.size()}); })
      .def("save", [](const TreePolicy& self, const Path& path,
                      bool force) { LongCall().run([&] { self.save(path, force); }); })
      .def("to_bytes",
           [](const TreePolicy& self) {
             const std::string content = self.to_bytes();
             return nb::bytes(content.data(), content.size());
           })
      .def("observation_shape", [](const TreePolicy& self) { return self.spaces().observation_shape; })
      .def("act",
           [](const TreePolicy& self, const InputArray<float>& observations) {
             return to_array(LongCall().run([&] { return self.act(to_span(observations)); }));
           })
      .def("sample",
           [](const TreePolicy& self, const InputArray<float>& observations, std::uint64_t seed) {
             const auto draws = LongCall().run([&] { return self.sample(to_span(observations), seed); });
             return nb::make_tuple(to_array(draws.actions), to_array(draws.probabilities));
           })
      .def("probabilities", [](const TreePolicy& self, const InputArray<float>& observations,
                               const InputArray<std::int64_t>& actions) {
        return to_array(
            LongCall().run([&] { return self.probabilities(to_span(observations), to_span(actions)); }));
      });
  module.def("train_policy", train_in_environment, nb::arg("copies"), nb::arg("vectors"), nb::arg("keywords"),
             nb::arg("progress").none());
}

}  // namespace tpgr::python

#include "arrays.h"
#include "binding.h"

namespace tpgr::python {
namespace {

nb::tuple evaluate_model(const Model& model, nb::handle data, const Model* incumbent,
                         const nb::dict& keywords) {
  EvalOptions options;
  LogEvalOptions log_options;
  ReadOptions read_options;
  set_options(keywords, options, log_options, read_options);
  const Source users = to_source("data", data);
  log_options.check_beside(options, !users.empty(), incumbent != nullptr);
  if (log_options.log.empty())
    return to_json_and_text(LongCall().run([&] { return model.evaluate(users, options, read_options); }));

  const DecisionLog log = LongCall().run(
      [&] { return DecisionLog::read(log_options.log, model, log_options.log_options, read_options); });
  if (incumbent != nullptr)
    return to_json_and_text(
        LongCall().run([&] { return try_candidate(model, *incumbent, log, options.threads); }));
  return to_json_and_text(
      LongCall().run([&] { return evaluate_on_log(model, log, log_options.explore, options.threads); }));
}

nb::tuple estimate_from_arrays(const InputArray<double>& rewards, const InputArray<double>& weights,
                               const InputArray<double>& predicted, const InputArray<double>& expected,
                               const InputArray<std::int64_t>& sessions) {
  const OffPolicySteps steps{to_span(rewards), to_span(weights), to_span(predicted), to_span(expected),
                             to_span(sessions)};
  return to_json_and_text(LongCall().run([&] { return estimate_off_policy(steps); }));
}

}  // namespace

void bind_evaluation(nb::module_& module) {
  module.def("evaluate", evaluate_model, nb::arg("model"), nb::arg("data").none(),
             nb::arg("incumbent").none(), nb::arg("keywords"));
  module.def("estimate_off_policy", estimate_from_arrays);
}

}  // namespace tpgr::python

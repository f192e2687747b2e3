#include "tpgr/decision_log.h"

#include <fmt/core.h>

#include "decision_log/readers/read_state.h"
#include "decision_log/readers/read_table.h"
#include "decision_log/sessions.h"
#include "model/model_state.h"
#include "tpgr/error.h"
#include "tpgr/off_policy.h"

namespace tpgr {

DecisionLog DecisionLog::read(const Source& source, const Model& model, const LogOptions& options,
                              const ReadOptions& reading) {
  check_options(options);
  check_options(reading);
  if (source.empty()) throw InputError("no log is given; name a state directory, a redis:// URL or a table");
  const ModelState& state = model.state();
  return DecisionLog(std::make_shared<const DecisionTable>(
      is_service_state(source)
          ? build_decision_table(read_state(source.name(), options), state.scale, options)
          : read_decision_table(source, state.catalog, state.scale, state.policy->list_context_keys(),
                                options, reading)));
}

std::uint64_t DecisionLog::settled_items() const {
  std::uint64_t count = 0;
  for (const LoggedDecision& decision : logged_->decisions)
    count += decision.is_pending() ? 0 : decision.impression_count;
  return count;
}

void LogEvalOptions::check_beside(const EvalOptions& options, bool has_data, bool has_incumbent) const {
  check_options(*this);
  check_options(options);
  const auto reject_if = [](bool is_invalid, std::string_view message, const auto&... option_names) {
    if (is_invalid) throw InputError(fmt::format(fmt::runtime(message), format_option(option_names)...));
  };
  const EvalOptions defaults;
  reject_if(has_data == !log.empty(),
            "give either interaction data, with users to simulate, or {}, with decisions to estimate from",
            "log");
  reject_if(has_data && (has_incumbent || explore > 0 || log_options.wait != LogOptions().wait),
            "{}, {} and {} are for {}; omit them with interaction data", "against", "explore", "wait", "log");
  reject_if(!has_data && (options.users != defaults.users || options.k != defaults.k ||
                          options.split != defaults.split),
            "{}, {} and {} are for interaction data; omit them with {}", "users", "k", "split", "log");
  reject_if(!has_data && !options.split_date.empty(), "{} is for interaction data; omit it with {}",
            "split-date", "log");
  reject_if(has_incumbent && explore > 0, "{} compares the two models' best lists; omit {}", "against",
            "explore");
}

}  // namespace tpgr

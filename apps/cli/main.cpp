#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "commands.h"
#include "interrupts.h"

namespace tpgr::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

/// CLI11 would read "010" as octal and clamp a number that overflows.
std::string normalize_decimal(const std::string& text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0') throw CLI::ValidationError("\"" + text + "\" is not an integer");
  return std::to_string(value);
}

/// Keeps an unset shell variable from silently selecting the default.
std::string reject_empty(const std::string& text) {
  return text.empty() ? "the value is empty" : "";
}

template <class Options>
void add_options(CLI::App& command, Options& options, const std::string& group = "Options") {
  Options::for_each_option(options, [&]<class Value>(const Option& option, Value& value) {
    const std::string flag = format_option(option.name);
    const std::string help(option.help);
    if constexpr (std::is_same_v<Value, bool>) {
      command.add_flag(flag, value, help)->group(group);
    } else {
      CLI::Option* added = command.add_option(flag, value, help)->capture_default_str()->group(group);
      if (!option.choices.empty()) added->type_name(std::string(option.choices));
      added->check(reject_empty);
      added->allow_extra_args(false);
      // Lets a user append the option that an error message suggests, even if it is already given.
      if constexpr (std::is_same_v<Options, ReadOptions>) added->take_last();
      if constexpr (std::is_integral_v<Value>) added->transform(normalize_decimal);
    }
  });
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto add_command = [&](const char* name, const char* help,
                               void (*run)(const Arguments&)) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&arguments, run] { run(arguments); });
  };
  const auto add_model_command = [&](const char* name, const char* help, auto run) -> CLI::App& {
    CLI::App& command = add_command(name, help, run);
    command.add_option("MODEL", arguments.model, "Model file")->required();
    return command;
  };

  CLI::App& train = add_command("train", "Train a model on an interaction log", run_train);
  train
      .add_option("DATA", arguments.data,
                  "Log files with user, item, and optionally rating and time; optional with --items")
      ->check(reject_empty);
  train.add_option("-o,--output", arguments.output, "Model file to write")->required();
  train.add_option("--items", arguments.items, "Item file with ids, titles and attributes");
  add_options(train, arguments.train_options);

  CLI::App& recommend = add_model_command("recommend", "Print each user's top items as CSV", run_recommend);
  add_options(recommend, arguments.recommend_options);

  CLI::App& eval = add_model_command("eval", "Evaluate a model on interactions or a decision log", run_eval);
  eval.add_option("DATA", arguments.data, "Log files of the test users")->check(reject_empty);
  add_options(eval, arguments.eval_options);
  add_options(eval, arguments.log_eval_options);
  eval.add_option("--against", arguments.incumbent, "With --log: incumbent model for a non-inferiority test")
      ->check(reject_empty);

  CLI::App& update = add_model_command("update", "Add or remove items, or train on new data", run_update);
  update.add_option("-o,--output", arguments.output, "Model file to write, which may be MODEL")->required();
  add_options(update, arguments.update_options);

  CLI::App& inspect = add_command("inspect", "Summarize a log or a model", run_inspect);
  inspect.add_option("FILE", arguments.data, "Log files, or a model file")->required()->check(reject_empty);

  for (CLI::App* reader : {&train, &recommend, &eval, &update, &inspect}) {
    reader->add_flag("--json", arguments.json, "Print the result as one JSON object");
    add_options(*reader, arguments.read_options, "Reading");
  }

  CLI::App& compare = add_command("compare", "Train and evaluate several methods on one split", run_compare);
  compare.add_option("DATA", arguments.data, "Log files")->required()->check(reject_empty);
  compare.add_option("--report", arguments.output, "HTML report to write")->check(reject_empty);
  compare.add_flag("--force", arguments.force_report, "Let the report overwrite a file of another type");
  compare.add_flag("--json", arguments.json, "Print the result as one JSON object");
  // Options are applied in the order of their declaration, so the flags below override the file.
  compare.add_option_function<std::string>(
      "--config",
      [&](const std::string& path) { read_config(arguments.config = path, arguments.compare_options); },
      "TOML file with values for the options below");
  add_options(compare, arguments.compare_options);
  add_options(compare, arguments.compare_options.reading, "Reading");
  for (const char* list : {"--methods", "--alpha", "--sweeps"}) compare.get_option(list)->delimiter(',');

  CLI::App& tree = add_model_command("tree", "Print or export a model's item tree", run_tree);
  tree.add_flag("--json", arguments.json, "Print the tree as one JSON object");
  add_options(tree, arguments.tree_options);

  add_model_command("play", "Rate recommendations in an interactive session", run_play);
  add_options(add_model_command("serve", "Serve a model over HTTP", run_serve), arguments.serve_options);

  CLI::App& log = add_command("log", "Print a server's decision log as CSV", run_log);
  log.add_option("STATE", arguments.state, "The server's state directory or redis:// URL")->required();
  add_options(log, arguments.log_options);

  add_command("demo", "Train on a built-in synthetic catalog and show a session", run_demo);
}

int run(int argc, char** argv) {
  CLI::App app("An interactive recommender that adapts to each user's feedback.", "tpgr");
  app.set_version_flag("--version", "tpgr " TPGR_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  add_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadInput;
  }
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write the result");
  return 0;
}

int report_error(const char* message, int status) {
  std::fprintf(stderr, "tpgr: %s\n", message);
  return status;
}

}  // namespace
}  // namespace tpgr::cli

int main(int argc, char** argv) {
  using tpgr::cli::report_error;
  tpgr::set_option_syntax(tpgr::OptionSyntax::kCommandLine);
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding RLIMIT_FSIZE then fails with EFBIG, which allows cleanup.
  tpgr::cli::exit_on_interrupt();
  try {
    return tpgr::cli::run(argc, argv);
  } catch (const tpgr::Cancelled&) {
    return report_error("interrupted", tpgr::cli::get_interrupt_status());
  } catch (const tpgr::InputError& error) {
    return report_error(error.what(), tpgr::cli::kBadInput);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", tpgr::cli::kFailure);
  } catch (const std::exception& error) {
    return report_error(error.what(), tpgr::cli::kFailure);
  }
}

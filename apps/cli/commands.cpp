#include "commands.h"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "http/server.h"
#include "learning/deployment.h"
#include "progress.h"

namespace tpgr::cli {
namespace {

void print_result(const auto& result, const Arguments& arguments) {
  fmt::print("{}", arguments.json ? as_json(result) : as_text(result));
}

void print_result_with_notes(const auto& result, const Arguments& arguments) {
  print_notes(result.notes);
  print_result(result, arguments);
}

/// Throws InputError if `output` is one of `inputs`. `output_kind` and `flag` are for the message.
void check_output_is_not_input(std::initializer_list<Source> inputs, const std::string& output,
                               std::string_view output_kind, std::string_view flag) {
  for (const Source& input : inputs) {
    if (const std::string path = input.path_to(output); !path.empty()) {
      throw InputError(fmt::format("{}: the {} would overwrite this input; give {} another name", path,
                                   output_kind, flag));
    }
  }
}

/// Rejects an output that would overwrite a file of the state directory, other than a model.
void check_outside_state(const std::string& state, const std::filesystem::path& output) {
  std::error_code error;
  const std::filesystem::path existing = std::filesystem::canonical(output, error);
  if (!error && std::filesystem::equivalent(state, existing.parent_path(), error) &&
      !Model::recognises(output)) {
    throw InputError(fmt::format("{}: the model would overwrite this part of the log; give -o another name",
                                 output.string()));
  }
}

/// Checks and locks the output. If another process holds the lock, only an in-place update waits, because it
/// starts from that process's result. Any other command would discard that result.
ModelDestination lock_output(const Arguments& arguments, bool force) {
  const UpdateOptions& files = arguments.update_options;
  for (const std::string& output : {arguments.output, arguments.output + ".users"}) {
    check_output_is_not_input({Source::files(arguments.data), arguments.items, arguments.train_options.tree,
                               arguments.train_options.vectors, arguments.train_options.user_features,
                               files.add, files.remove, files.data, files.vectors, files.log},
                              output, "model", "-o");
  }
  check_outside_state(files.log.name(), arguments.output);
  const auto resolve = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  return ModelDestination(arguments.output, force, [&] {
    if (!force && (arguments.model.empty() || resolve(arguments.model) != resolve(arguments.output))) {
      throw InputError(fmt::format(
          "{}: another process is writing this model; run the command again once that has finished, or "
          "pass --force to wait and then replace its result",
          arguments.output));
    }
    fmt::print(stderr, "note: waiting for another process that is writing {}\n", arguments.output);
  });
}

void save_model(const ModelDestination& destination, const Model& model, const std::string& path,
                bool force) {
  if (!force) server::check_preserves_online_learning(path, &model);
  destination.save(model);
}

/// Unlike fmt::print, this does not throw, so a full disk cannot stop the server.
void log_line(const std::string& line) {
  std::fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace

void print_notes(std::span<const std::string> notes) {
  for (const std::string& note : notes) fmt::print(stderr, "note: {}\n", note);
}

std::string format_item_name(std::string_view id, std::string_view title) {
  std::string name;
  for (const unsigned char byte : title.empty() ? id : title) {
    // C1 control characters are C2 80 to C2 9F in UTF-8.
    const bool is_c1_control = name.ends_with('\xC2') && byte < 0xA0;
    if (is_c1_control) name.pop_back();
    if (is_c1_control || byte < ' ' || byte == 0x7F) {
      name += fmt::format("\\x{:02x}", byte);
    } else {
      name += static_cast<char>(byte);
    }
  }
  return name;
}

void run_train(const Arguments& arguments) {
  const TrainOptions& options = arguments.train_options;
  check_options(options);
  const ModelDestination destination = lock_output(arguments, options.force);
  if (!options.force && !arguments.data.empty())
    server::check_preserves_online_learning(arguments.output, nullptr);
  const Data data =
      Data::read(Source::files(arguments.data), arguments.read_options, arguments.items, options.threads);
  fmt::print(stderr, "{}", as_text(data.summary()));
  print_notes(data.summary().notes);

  const std::string checkpoint = options.time_limit > 0 ? "" : arguments.output + ".checkpoint";
  std::optional<ProgressDisplay> display(std::in_place);
  TrainResult result = train(data, options, display->make_callbacks(), checkpoint);
  const bool interrupted = is_interrupted();
  if (!interrupted) save_model(destination, result.model, arguments.output, options.force);
  const double seconds = display->elapsed_seconds();
  display.reset();

  print_notes(result.notes);
  if (result.resumed) fmt::print(stderr, "note: resumed from {}\n", checkpoint);
  if (interrupted) {
    result.stopped = "interrupted";
    if (arguments.json) fmt::print("{}", as_json(result, data.summary(), seconds));
    std::fprintf(stderr, "note: %s was not written%s\n", arguments.output.c_str(),
                 checkpoint.empty() ? "" : "; run the same command to resume");
    throw Cancelled();
  }
  if (!checkpoint.empty()) std::filesystem::remove(checkpoint);
  if (result.stopped == "diverged")
    fmt::print(stderr, "note: training diverged; kept the best model before that. Lower --learning-rate\n");
  fmt::print(stderr, "{:5.1f}s wrote {}\n", seconds, arguments.output);
  fmt::print("{}", arguments.json ? as_json(result, data.summary(), seconds) : as_text(result));
}

void run_update(const Arguments& arguments) {
  const ModelDestination destination = lock_output(arguments, arguments.update_options.force);
  const UpdateResult result = update(Model::load(arguments.model), arguments.update_options,
                                     arguments.read_options, ProgressDisplay().make_callbacks());
  if (is_interrupted()) throw Cancelled();
  save_model(destination, result.model, arguments.output, arguments.update_options.force);
  print_result_with_notes(result, arguments);
}

void run_eval(const Arguments& arguments) {
  const LogEvalOptions& options = arguments.log_eval_options;
  options.check_beside(arguments.eval_options, !arguments.data.empty(), !arguments.incumbent.empty());
  const Model model = Model::load(arguments.model);
  const auto print = [&](const auto& result) { print_result_with_notes(result, arguments); };
  if (options.log.empty())
    return print(
        model.evaluate(Source::files(arguments.data), arguments.eval_options, arguments.read_options));

  std::optional<Model> incumbent;
  if (!arguments.incumbent.empty()) incumbent = Model::load(arguments.incumbent);
  const DecisionLog log = DecisionLog::read(options.log, model, options.log_options, arguments.read_options);
  const int threads = arguments.eval_options.threads;
  if (incumbent) return print(try_candidate(model, *incumbent, log, threads));
  print(evaluate_on_log(model, log, options.explore, threads));
}

void run_inspect(const Arguments& arguments) {
  // The extension counts too, so that a model with a corrupt header is not parsed as a log.
  if (const std::string& file = arguments.data[0]; Model::recognises(file) || file.ends_with(".tpgr")) {
    if (arguments.data.size() > 1) throw InputError(fmt::format("{}: a model; inspect it alone", file));
    return print_result(Model::load(file).info(), arguments);
  }
  const DataSummary summary = Data::inspect(Source::files(arguments.data), arguments.read_options);
  print_result(summary, arguments);
  print_notes(summary.notes);
}

void run_log(const Arguments& arguments) {
  print_notes(export_log(arguments.state, arguments.log_options,
                         [](std::string_view text) { fmt::print("{}", text); }));
}

void run_compare(const Arguments& arguments) {
  const CompareOptions& options = arguments.compare_options;
  check_study(options);
  if (!arguments.output.empty()) {
    check_output_is_not_input({Source::files(arguments.data), arguments.config, options.items, options.test},
                              arguments.output, "report", "--report");
    check_report_destination(arguments.output, arguments.force_report);
  }
  const Source log = Source::files(arguments.data);
  const Data data = Data::read(log, options.reading, options.items, options.threads).logged_items_only();
  fmt::print(stderr, "{}", as_text(data.summary()));
  print_notes(data.summary().notes);

  const Study study = compare(data, options, ProgressDisplay().make_callbacks());
  // Unlike fmt::print, fputs does not throw, so the report is saved even if stdout fails.
  std::fputs((arguments.json ? render_json(study) : render_text(study)).c_str(), stdout);
  if (study.interrupted && std::filesystem::exists(arguments.output)) {
    fmt::print(stderr, "note: {} is unchanged, since the study is incomplete\n", arguments.output);
  } else if (!arguments.output.empty()) {
    save_report(study, std::filesystem::path(log.name()).filename().string(), arguments.output,
                arguments.force_report);
    fmt::print(stderr, "{:5.1f}s wrote {}\n", study.seconds, arguments.output);
  }
  if (std::ferror(stdout) != 0) throw std::runtime_error("cannot write the result");
  print_notes(study.notes);
  if (study.interrupted) throw Cancelled();
}

void run_demo(const Arguments& /*arguments*/) {
  constexpr int kSteps = 20;
  const Data data = Data::demo();
  fmt::print("Training on {} synthetic ratings of {} titles by {} users.\n", data.summary().rows,
             data.summary().items, data.summary().users);
  std::fflush(stdout);
  const TrainResult result =
      train(data, {.rounds = 200, .episodes = 2000}, ProgressDisplay().make_callbacks());
  if (result.stopped == "interrupted") throw Cancelled();
  fmt::print("\n{}\nA session with a new user who loves jazz, dislikes metal and ignores the rest:\n",
             as_text(result));

  Session session = result.model.session();
  for (int step = 1; step <= kSteps; ++step) {
    const Recommendation best = session.recommend({.k = 1}).front();
    std::optional<double> rating;
    if (best.title.starts_with("Jazz")) rating = 5;
    if (best.title.starts_with("Metal")) rating = 1;
    session.feedback(best.item, rating);
    fmt::print("  {:>2}. {:<14} {}\n", step, best.title,
               rating ? fmt::format("rated {}", *rating) : "no feedback");
  }
  fmt::print("\nTo train on your own log: tpgr train ratings.csv -o model.tpgr\n");
}

void run_serve(const Arguments& arguments) {
  // Blocked before any thread starts, so that only sigwait receives them.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  server::Server server(arguments.model, arguments.serve_options, log_line);
  log_line("listening on " + server.get_url());
  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) {
    try {
      log_line("serving model " + server.reload());
    } catch (const std::exception& error) {
      log_line(fmt::format("kept the model in use: {}", error.what()));
    }
  }
}

}  // namespace tpgr::cli

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <iostream>
#include <sstream>

#include "commands.h"
#include "output.h"

namespace tpgr::cli {
namespace {

/// Longer than the preview, to distinguish an item that moved up from a new one.
constexpr std::size_t kRankingLength = 10;
constexpr std::size_t kPreviewCount = 3;

using Ranking = std::vector<Recommendation>;

std::string format_input_help(const ModelInfo& info) {
  std::string choices = "y (like), n (no reaction)";
  if (info.feedback == "ratings") {
    choices = fmt::format("a rating from {:g} to {:g}, y (like), n (dislike)", info.lowest_value,
                          info.highest_value);
  } else if (info.feedback == "events") {
    choices = fmt::format("an event's value from {:g} to {:g}, y (the highest), n (the lowest)",
                          info.lowest_value, info.highest_value);
  } else if (info.feedback == "counts") {
    choices = "a count, " + choices;
  }
  return fmt::format("Answer with {}, s or Enter (skip), or q (quit).", choices);
}

/// Returns the next input line, trimmed and in lower case, or "q" at the end of the input.
std::string read_answer() {
  fmt::print("> ");
  std::fflush(stdout);
  std::string line;
  const bool ended = !std::getline(std::cin, line);
  std::istringstream words(line);
  std::string answer;
  for (std::string word; words >> word;) answer += (answer.empty() ? "" : " ") + word;
  // A terminal echoes the input, but a pipe does not.
  if (ended || isatty(STDIN_FILENO) == 0) fmt::print("{}\n", format_item_name(answer, ""));
  std::ranges::transform(answer, answer.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return ended ? "q" : answer;
}

std::optional<double> parse_rating(std::string_view answer, const ModelInfo& info) {
  if (answer.empty() || answer == "s" || answer == "skip") return {};
  if (answer == "y" || answer == "yes" || answer == "like") return info.highest_value;
  if (answer == "n" || answer == "no" || answer == "dislike") return info.lowest_value;
  double value = 0;
  const auto [end, error] = std::from_chars(answer.data(), answer.data() + answer.size(), value);
  if (error != std::errc() || end != answer.data() + answer.size()) throw InputError("that is not an answer");
  // Session::feedback tolerates a value slightly outside the scale, but here it is a typing error.
  if (value < info.lowest_value || (value > info.highest_value && info.feedback != "counts"))
    throw InputError(fmt::format("{:g} is outside the scale", value));
  return value;
}

/// Describes the item's change of rank from `previous`, without the item that was just rated.
std::string format_rank_change(const Ranking& previous, std::string_view item, std::ptrdiff_t rank) {
  if (previous.empty()) return "";
  const auto earlier = std::ranges::find(previous, item, &Recommendation::item);
  if (earlier == previous.end()) return "  [new]";
  const std::ptrdiff_t rank_gain = earlier - previous.begin() - 1 - rank;
  return rank_gain == 0 ? "" : fmt::format("  [{} {}]", rank_gain > 0 ? "up" : "down", std::abs(rank_gain));
}

void print_step(std::size_t step, const Ranking& list, const Ranking& previous) {
  for (std::size_t rank = 0; rank < std::min(list.size(), 1 + kPreviewCount); ++rank) {
    const std::string prefix = rank == 0   ? fmt::format("\n{:>3}.", step)
                               : rank == 1 ? "     then"
                                           : "         ";
    fmt::print("{} {}{}\n", prefix, format_item_name(list[rank].item, list[rank].title),
               format_rank_change(previous, list[rank].item, static_cast<std::ptrdiff_t>(rank)));
  }
}

/// Prompts until the input is valid feedback on `item`. Returns false if the user quits.
bool prompt_for_feedback(Session& session, std::string_view item, const ModelInfo& info) {
  for (std::string answer; (answer = read_answer()) != "q" && answer != "quit";) {
    try {
      session.feedback(item, parse_rating(answer, info));
      return true;
    } catch (const InputError& error) {
      std::fflush(stdout);
      fmt::print(stderr, "note: {}. {}\n", error.what(), format_input_help(info));
    }
  }
  return false;
}

}  // namespace

void run_play(const Arguments& arguments) {
  const Model model = Model::load(arguments.model);
  const ModelInfo info = model.info();
  if (!info.has_titles) fmt::print(stderr, "note: showing ids; train with --items FILE to see titles\n");
  fmt::print("You are a new user. {}\n", format_input_help(info));

  Session session = model.session();
  std::size_t answered = 0;
  Ranking previous;
  for (Ranking list; !(list = session.recommend({.k = kRankingLength})).empty();
       previous = list, ++answered) {
    print_step(answered + 1, list, previous);
    if (!prompt_for_feedback(session, list.front().item, info)) break;
  }
  fmt::print("\nYou answered {} of {} items. The model file is unchanged.\n", answered, info.items);
}

}  // namespace tpgr::cli

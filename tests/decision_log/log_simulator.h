// Generates decision logs from simulated users whose true rewards are known.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "decision_log/decision_table.h"
#include "support/temporary_directory.h"

#include "tpgr/tpgr.h"

namespace tpgr::testing {

/// Three groups of four items. Each user has a high expected reward for one group and a negative one
/// otherwise.
struct LogSimulator {
  static constexpr size_t kGroupCount = 3;
  static constexpr size_t kItemCount = 12;
  static constexpr size_t kSlateSize = 2;
  static constexpr size_t kSlatesPerSession = 2;

  /// Called before each position is filled.
  using StepCallback = std::function<void(size_t group, std::span<const LoggedInteraction> history,
                                          std::span<const std::string> earlier_items)>;

  static std::string get_item_id(size_t item) { return std::string(1, static_cast<char>('a' + item)); }
  static size_t get_item_index(std::string_view id) { return id[0] - 'a'; }
  static double get_true_reward(size_t group, size_t item) {
    return item % kGroupCount == group ? 0.8 : 0.1 - 0.3;
  }
  static float sample_rating(size_t group, size_t item, Random& random) {
    const float draw = random.uniform();
    if (item % kGroupCount == group) return draw < 0.8 ? 5 : kNoValue;
    return draw < 0.1 ? 5 : draw < 0.4 ? 1 : kNoValue;
  }

  static Model train_model(const std::string& rows,
                           const TrainOptions& options = {
                               .simulator = {.steps = 4}, .rounds = 10, .episodes = 64}) {
    const TemporaryDirectory directory;
    return train(Data::read(directory.write("log.csv", "user,item,rating\n" + rows)), options).model;
  }
  static std::string format_ratings(const std::function<bool(size_t user, size_t item)>& likes) {
    std::string rows;
    for (size_t cell = 0; cell < 120 * kItemCount; ++cell)
      rows += fmt::format("u{},{},{}\n", cell / kItemCount, get_item_id(cell % kItemCount),
                          likes(cell / kItemCount, cell % kItemCount) ? 5 : 1);
    return rows;
  }
  static std::string format_true_ratings() {
    return format_ratings([](size_t user, size_t item) { return item % kGroupCount == user % kGroupCount; });
  }

  static void add_feedback(Session& session, std::span<const LoggedInteraction> rows) {
    for (const LoggedInteraction row : rows)
      session.feedback(get_item_id(row.item),
                       std::isnan(row.value) ? std::nullopt : std::optional<double>(row.value));
  }

  /// The logging policy is epsilon-greedy on `good_model`, with epsilon = 0.5 over the unseen items.
  std::shared_ptr<DecisionTable> generate_log(size_t session_count, Random random,
                                              const StepCallback& on_step = {}) const {
    auto table = std::make_shared<DecisionTable>();
    for (size_t item = 0; item < kItemCount; ++item) table->items.intern(get_item_id(item));
    Session session = good_model.session(0);
    std::vector<LoggedInteraction> history;
    std::vector<std::uint32_t> unseen;
    for (size_t session_index = 0; session_index < session_count; ++session_index) {
      const size_t group = random.uniform_index(kGroupCount);
      session.reset();
      history.clear();
      unseen = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
      for (std::uint32_t slate = 0; slate < kSlatesPerSession; ++slate) {
        const std::uint32_t new_count = slate == 0 ? 0 : kSlateSize;
        const size_t history_size = history.size();
        table->decisions.push_back({.first_interaction = table->interactions.size(),
                                    .retained_count = static_cast<std::uint32_t>(history_size - new_count),
                                    .appended_count = new_count,
                                    .first_impression = table->impressions.size(),
                                    .impression_count = kSlateSize,
                                    .finalized_at = 1.0 + session_index});
        for (const LoggedInteraction row : std::span(history).last(new_count))
          table->interactions.push_back(row);
        add_feedback(session, std::span(history).last(new_count));
        const std::vector<Recommendation> best = session.recommend(kSlateSize);
        std::vector<std::string> earlier_items;
        for (size_t position = 0; position < kSlateSize; ++position) {
          if (on_step) on_step(group, std::span(history).first(history_size), earlier_items);
          const size_t greedy_item =
              get_item_index(best[position > 0 && earlier_items[0] == best[0].item ? 1 : 0].item);
          const std::uint32_t item =
              random.uniform() < 0.5 ? greedy_item : unseen[random.uniform_index(unseen.size())];
          history.push_back({item, sample_rating(group, item, random)});
          table->impressions.push_back(
              {item, history.back().value, 0.5 / unseen.size() + (item == greedy_item ? 0.5 : 0)});
          std::erase(unseen, item);
          earlier_items.push_back(get_item_id(item));
        }
      }
      table->session_offsets.push_back(table->decisions.size());
    }
    return table;
  }

  /// Returns the model's mean expected reward in the logging policy's contexts, from the true reward
  /// function.
  double compute_true_reward(const Model& model, double explore) const {
    constexpr size_t kSessionCount = 10'000;
    Session session = model.session(1);
    double total = 0;
    generate_log(kSessionCount, Random(1'000'000), [&](size_t group, auto history, auto earlier_items) {
      session.reset();
      add_feedback(session, history);
      total += get_true_reward(
          group, get_item_index(
                     session.recommend(kSlateSize, {.explore = explore, .exclude = earlier_items})[0].item));
    });
    return total / (kSessionCount * kSlatesPerSession * kSlateSize);
  }

  Model good_model = train_model(format_true_ratings());
  /// Trained on ratings whose item groups cut across the true groups.
  Model bad_model =
      train_model(format_ratings([](size_t user, size_t item) { return item / kGroupCount == user % 4; }));
};

}  // namespace tpgr::testing

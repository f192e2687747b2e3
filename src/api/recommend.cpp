#include <fmt/format.h>

#include <ranges>

#include "base/parallel.h"
#include "io/items/item_file.h"
#include "io/read_dataset.h"
#include "io/users/user_features.h"
#include "model/model_state.h"
#include "policy/filter_rules.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// Bounds the number of recommendations in memory at a time.
constexpr size_t kRowsPerBatch = 1 << 18;

FilterRules read_id_files(const RecommendOptions& options, const ReadOptions& read_options,
                          const IdTable& known_ids, std::vector<std::string>& notes) {
  ItemFile exclude = ItemFile::open(options.exclude, ItemFileUse::kSelect, known_ids, read_options);
  ItemFile only = ItemFile::open(options.only, ItemFileUse::kSelect, known_ids, read_options);
  share_item_column_option(exclude, only);
  FilterRules rules{.where = options.where};
  if (exclude) rules.exclude = read_id_file(exclude, known_ids, notes);
  if (only) rules.only = read_id_file(only, known_ids, notes);
  return rules;
}

Context parse_context(std::span<const std::string> entries) {
  Context context;
  for (const std::string_view entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos ||
        !context.emplace(trim(entry.substr(0, equals)), entry.substr(equals + 1)).second) {
      throw InputError(fmt::format("{}: cannot use {}; write KEY=VALUE, and give each key once",
                                   format_option("context"), quote_excerpt(entry)));
    }
  }
  return context;
}

/// Returns one row per user of `histories`. Without a history, it first sets those users to the file's.
ContextTable read_own_contexts(const RecommendOptions& options, const ReadOptions& read_options,
                               const Policy& policy, Histories& histories, std::vector<std::string>& notes) {
  if (options.user_features.empty() || histories.events.empty()) return {};
  ContextTable table =
      options.history.empty()
          ? read_all_user_features(options.user_features, read_options, histories.users, notes)
          : read_user_features(options.user_features, read_options, histories.users, notes);
  histories.events.resize(histories.users.size());
  const std::vector<std::string> known_keys = policy.list_context_keys();
  Context unknown_columns;
  for (const std::string& key : table.keys) {
    if (!std::ranges::contains(known_keys, key)) unknown_columns[key];
  }
  // A file may have other columns besides the keys, but a file with no key is a mistake.
  if (unknown_columns.size() == table.keys.size())
    policy.encode_context(unknown_columns, UnknownKeys::kReject);
  for (const std::string& key : std::views::keys(unknown_columns))
    notes.push_back(fmt::format("{}: skipped column {}, which is not a context key of the model",
                                options.user_features.name(), quote_excerpt(key)));
  return table;
}

}  // namespace

std::vector<std::string> Model::recommend(const RecommendOptions& options, const ReadOptions& read_options,
                                          const ListSink& sink) const {
  check_options(options);
  check_options(read_options);
  const double time = options.time.empty() ? kNoTime : parse_time(options.time);
  const Context shared_context = parse_context(options.context);
  const EncodedContext encoded_context = state_->policy->encode_context(shared_context, UnknownKeys::kReject);
  std::vector<std::string> notes;
  if (!read_options.context_columns.empty()) {
    notes.push_back(fmt::format("the history's context columns do not change the lists; pass {} or {}",
                                format_option("context"), format_option("user-features")));
  }
  run_with_threads(options.threads, [&] {
    const Request request{.k = std::min<size_t>(options.k, state_->catalog.size()),
                          .filter = read_filter_rules(options, read_options, notes),
                          .repeats = options.repeats,
                          .explore = options.explore};
    std::optional<Filter> eligible;
    if (!options.exclude.empty() || request.filter.only || !request.filter.where.empty())
      eligible = filter(request.filter);
    const ListOptions list_options{eligible ? &*eligible : nullptr, request.repeats, request.explore};
    Histories histories;
    if (options.history.empty()) {
      histories.users.intern("new");
      histories.events.emplace_back();
    } else {
      histories = read_histories(options.history, read_options, state_->catalog, state_->scale);
    }
    const ContextTable own_contexts =
        read_own_contexts(options, read_options, *state_->policy, histories, notes);
    const auto encode_user_context = [&](UserId user) {
      Context context = shared_context;
      own_contexts.add_to_context(user, context);
      return state_->policy->encode_context(context, UnknownKeys::kIgnore);
    };
    const size_t batch = std::max<size_t>(kRowsPerBatch / request.k, 1);
    size_t short_lists = 0;
    for (size_t first = 0; first < histories.events.size(); first += batch) {
      std::vector<std::vector<Recommendation>> lists(std::min(batch, histories.events.size() - first));
      parallel_blocks(lists.size(), 32, [&](size_t begin, size_t end) {
        const std::unique_ptr<PolicySession> session = state_->policy->start_session();
        for (size_t index = begin; index < end; ++index) {
          session->reset();
          for (const Event& event : histories.events[first + index]) session->observe(event);
          session->set_request_time(time);
          session->set_request_context(own_contexts.keys.empty() ? encoded_context
                                                                 : encode_user_context(first + index));
          lists[index] = state_->recommend(*session, request.k, list_options,
                                           Random(options.seed).fork({first + index}));
        }
      });
      for (size_t index = 0; index < lists.size(); ++index) {
        short_lists += static_cast<size_t>(std::ssize(lists[index]) < options.k);
        sink(histories.users[first + index], lists[index]);
      }
    }

    notes.append_range(histories.summary.notes);
    if (eligible) notes.append_range(eligible->notes());
    if (histories.events.empty()) notes.emplace_back("the history file has no users");
    note_unknown_history_rows(histories.unknown_row_count, notes);
    if (short_lists > 0) {
      notes.push_back(fmt::format("lists shorter than {} because no more items are eligible: {}", options.k,
                                  short_lists));
    }
  });
  return notes;
}

FilterRules read_filter_rules(const RecommendOptions& options, const std::string& encoding) {
  std::vector<std::string> notes;
  return read_id_files(options, {.encoding = encoding}, {}, notes);
}

FilterRules Model::read_filter_rules(const RecommendOptions& options, const ReadOptions& read_options,
                                     std::vector<std::string>& notes) const {
  return read_id_files(options, read_options, state_->catalog.ids, notes);
}

std::uint64_t Filter::eligible_items() const {
  return items_->item_count();
}

Filter Filter::apply_changes(std::span<const ItemChange> changes) const {
  return {model_, std::make_shared<ItemFilter>(apply_item_changes(*items_, model_->catalog, changes))};
}

Filter Filter::intersect(const Filter& other) const {
  if (model_ != other.model_) throw InputError("the filters were made by different models; use one model");
  return {model_, std::make_shared<ItemFilter>(intersect_filters(*items_, *other.items_))};
}

Filter Model::filter(const FilterRules& rules) const {
  Filter filter(state_, nullptr);
  filter.items_ = std::make_shared<ItemFilter>(
      build_item_filter(state_->policy->tree(), state_->catalog, rules, filter.notes_));
  return filter;
}

}  // namespace tpgr

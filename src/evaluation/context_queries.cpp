#include "evaluation/context_queries.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <ranges>

#include "base/parallel.h"
#include "base/random.h"

namespace tpgr {
namespace {

constexpr size_t kFirstListLength = 10;
/// After a history with times, a list is meant for what comes soon.
constexpr size_t kMaxNextPositives = 20;

double compute_first_list_ndcg(std::ranges::range auto list, std::span<const ItemId> sorted_positives) {
  const auto get_discount = [](size_t rank) { return 1 / std::log2(rank + 2); };
  double ideal_dcg = 0;
  for (size_t rank = 0; rank < std::min(kFirstListLength, sorted_positives.size()); ++rank)
    ideal_dcg += get_discount(rank);
  double dcg = 0;
  for (size_t rank = 0; const ItemId item : list | std::views::take(kFirstListLength)) {
    if (std::ranges::binary_search(sorted_positives, item)) dcg += get_discount(rank);
    ++rank;
  }
  return dcg / ideal_dcg;
}

}  // namespace

ContextQuery make_context_query(const Dataset& data, const DatasetContexts& contexts, UserId user,
                                size_t history_length) {
  const Array<SparseEntry>& entries = data.interactions.entries;
  std::vector<size_t> order(data.interactions.row(user).size());
  std::ranges::iota(order, data.interactions.starts[user]);
  if (data.times.empty()) Random(user).shuffle(order);
  const size_t max_positives = history_length > 0 && !data.times.empty() ? kMaxNextPositives : SIZE_MAX;

  ContextQuery query;
  std::string_view request_tuple;
  for (const size_t entry : order | std::views::drop(history_length)) {
    if (entries[entry].reward <= 0 || query.positives.size() == max_positives) continue;
    if (query.positives.empty()) {
      query.context = contexts.get_context(user, entry);
      request_tuple = contexts.by_entry.get_tuple(entry);
    }
    if (contexts.by_entry.get_tuple(entry) == request_tuple) query.positives.push_back(entries[entry].index);
  }
  if (query.positives.empty()) return query;
  std::ranges::sort(query.positives);
  for (const size_t entry : order | std::views::take(history_length)) query.history.push_back(entries[entry]);
  return query;
}

std::vector<Comparison> compare_first_lists(const Policy& policy, std::span<const ItemId> fixed_list,
                                            const Dataset& data, const DatasetContexts& contexts,
                                            std::span<const UserId> users) {
  Metric model{fmt::format("first@{}", kFirstListLength), std::vector<double>(users.size(), NAN)};
  Metric fixed = model;
  parallel_blocks(users.size(), 32, [&](size_t begin, size_t end) {
    const std::unique_ptr<PolicySession> session = policy.start_session();
    std::vector<ScoredItem> list;
    for (size_t index = begin; index < end; ++index) {
      const ContextQuery query = make_context_query(data, contexts, users[index], 0);
      if (query.positives.empty()) continue;
      session->set_request_context(policy.encode_context(query.context, UnknownKeys::kIgnore));
      session->select_items(kFirstListLength, list);
      model.by_user[index] =
          compute_first_list_ndcg(list | std::views::transform(&ScoredItem::item), query.positives);
      fixed.by_user[index] = compute_first_list_ndcg(fixed_list, query.positives);
    }
  });
  for (Metric* metric : {&model, &fixed})
    std::erase_if(metric->by_user, [](double value) { return std::isnan(value); });
  if (model.by_user.empty()) return {};
  return compare_metrics({&model, 1}, {&fixed, 1});
}

}  // namespace tpgr

#include "experiment/diagnostics.h"

#include <algorithm>

#include "base/feedback_counts.h"

namespace tpgr {
namespace {

constexpr size_t kMaxSampleNodes = 4096;
constexpr size_t kMaxSampleItems = 20'000;
constexpr size_t kExamplesPerNode = 4;
constexpr size_t kMaxTitleBytes = 200;

/// Keeps `fraction` of each node's items, but at least kExamplesPerNode, and truncates their text.
void subsample_items(TreeView& node, double fraction) {
  node.items.resize(std::min(node.items.size(), std::max<size_t>(fraction * node.size, kExamplesPerNode)));
  for (TreeView::Item& item : node.items) {
    for (std::string* text : {&item.id, &item.title}) text->resize(std::min(text->size(), kMaxTitleBytes));
  }
  for (TreeView& child : node.children) subsample_items(child, fraction);
}

}  // namespace

TreeView sample_tree(const Model& model) {
  const ModelInfo info = model.info();
  size_t levels = info.depth;
  if (info.items > kMaxSampleItems) {
    levels = 1;
    for (size_t nodes = info.fanout; nodes * info.fanout <= kMaxSampleNodes; nodes *= info.fanout) ++levels;
  }
  TreeView tree = model.tree(levels, kExamplesPerNode);
  subsample_items(tree, static_cast<double>(kMaxSampleItems) / info.items);
  return tree;
}

std::vector<StreakRow> compute_streak_rows(const Dataset& data) {
  constexpr int kMaxStreak = 10;
  if (data.times.empty() || data.scale.kind != FeedbackKind::kRatings) return {};
  const auto to_rating = [&](double reward) {
    return data.scale.low + (reward + 1) / 2 * (data.scale.high - data.scale.low);
  };

  std::vector<StreakRow> rows;
  for (int run = -kMaxStreak; run <= kMaxStreak; ++run) rows.push_back({.run = run});
  for (UserId user = 0; user < data.interactions.row_count(); ++user) {
    const std::span<const SparseEntry> entries = data.interactions.row(user);
    double user_mean = 0;
    for (const SparseEntry entry : entries) user_mean += to_rating(entry.reward) / entries.size();
    FeedbackCounts counts;
    for (const SparseEntry entry : entries) {
      StreakRow& row = rows[std::clamp(counts.streak, -kMaxStreak, kMaxStreak) + kMaxStreak];
      ++row.ratings;
      row.mean_rating += to_rating(entry.reward);
      row.mean_of_users += user_mean;
      counts.add(entry.reward);
    }
  }
  std::erase_if(rows, [](const StreakRow& row) { return row.ratings == 0; });
  for (StreakRow& row : rows) {
    row.mean_rating /= row.ratings;
    row.mean_of_users /= row.ratings;
  }
  return rows;
}

}  // namespace tpgr

#include "models/two_stage/ranking/topic_recency_features.h"

#include <algorithm>

#include "models/two_stage/encoders/kalman_encoder.h"

namespace tpgr {

std::vector<FeatureColumn> TopicRecencyExtractor::list_columns() const {
  // Each same_topic column counts the items with the candidate's topic at that many steps back.
  return {{"same_topic_1"}, {"same_topic_2"}, {"same_topic_3"},       {"same_topic_4"},
          {"same_topic_5"}, {"same_topic_6"}, {"same_topic_7_to_16"}, {"steps_since_positive"}};
}

void TopicRecencyExtractor::extract_features(const FeatureContext& context, const Matrix& out) const {
  constexpr size_t kWindowSize = 16;
  constexpr size_t kLastTopicColumn = 6;
  const std::span<const ItemId> window = context.history.last(std::min(context.history.size(), kWindowSize));
  const size_t steps_since_positive =
      context.user.get_encoder<KalmanEncoder>().profile().steps_since_positive;
  for (size_t candidate = 0; candidate < out.rows; ++candidate) {
    const std::span<float> row = out.row(candidate);
    const Topic topic = item_topics_[context.index.tree.leaves()[context.rows[candidate]]];
    for (size_t age = 0; age < window.size() && topic != kNone; ++age) {
      row[std::min(age, kLastTopicColumn)] +=
          static_cast<float>(item_topics_[window[window.size() - 1 - age]] == topic);
    }
    row.back() = std::min(steps_since_positive, kWindowSize);
  }
}

FeatureExtractorPtr make_topic_recency_extractor(const ItemAttributes& attributes) {
  return attributes.topics.empty() ? nullptr : std::make_shared<TopicRecencyExtractor>(attributes.topics);
}

}  // namespace tpgr

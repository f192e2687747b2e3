#include "models/two_stage/content/content_features.h"

#include <cstring>

#include "base/index_map.h"
#include "base/scratch.h"
#include "kernels/kernels.h"

namespace tpgr {
namespace {

/// Weighted sums over the history, each of which a candidate is compared with.
enum ContentChannel : std::uint8_t {
  kLatestContent,    ///< The latest positive item.
  kRecentContent,    ///< The positive items, decayed per positive event.
  kMeanContent,      ///< The mean of the positive items.
  kNegativeContent,  ///< The items with any other reward. Tokens only.
  kContentChannelCount
};
/// A vector type, because the compiler does not vectorize the loops over an array this short.
using ContentSums [[gnu::vector_size(kContentChannelCount * sizeof(float))]] = float;

class ContentProfile final : public UserEncoder {
 public:
  static constexpr size_t kLatestCount = 8;
  static constexpr size_t kMaxTokenCount = 255;
  static constexpr float kDecay = 0.7F;  ///< Per positive event.

  /// `index` must outlive this.
  explicit ContentProfile(const ItemIndex& index) : tree_(index.tree), content_(*index.content) {}

  std::unique_ptr<UserEncoder> clone() const override { return std::make_unique<ContentProfile>(*this); }
  void reset() override {
    tokens_.clear();
    sums_.clear();
    std::ranges::fill(vectors_.values(), 0.0F);
    positive_count_ = negative_count_ = 0;
  }

  void update(EncoderInput& input) override {
    if (!input.reward) return;
    const ItemId item = tree_.leaves()[input.row];
    const std::span<const SparseEntry> row = content_.tokens.row(item);
    if (tokens_.size() + row.size() > kMaxTokenCount) prune_tokens();
    const bool is_positive = input.reward > 0;
    // Each channel becomes decay * itself + rate * the item.
    const float rate = 1.0F / ++(is_positive ? positive_count_ : negative_count_);
    const ContentSums rates = is_positive ? ContentSums{1, 1, rate, 0} : ContentSums{0, 0, 0, rate};
    const ContentSums decays =
        is_positive ? ContentSums{0, kDecay, 1 - rate, 1} : ContentSums{1, 1, 1, 1 - rate};
    // The addition keeps an old sum from decaying into slow denormal numbers.
    for (ContentSums& sums : sums_) sums = sums * decays + 1e-20F;
    for (const auto [token, weight] : row) {
      const std::uint32_t index = tokens_.insert(token);
      if (index == sums_.size()) sums_.emplace_back();
      sums_[index] += weight * rates;
    }
    if (!is_positive) return;
    latest_items_[(positive_count_ - 1) % kLatestCount] = item;
    if (content_.vectors.empty()) return;
    std::array<float, ContentVectors::kWidth> vector;
    unpack_vector(content_.vectors.view().row(item), vector.data());
    for (size_t channel = 0; channel < vectors_.rows(); ++channel) {
      for (size_t axis = 0; float& sum : vectors_.row(channel))
        sum = sum * decays[channel] + rates[channel] * vector[axis++] + 1e-20F;
    }
  }

  std::span<const std::uint32_t> tokens() const { return tokens_.keys(); }
  /// Per element of `tokens`.
  std::span<const ContentSums> sums() const { return sums_; }
  /// One row per channel before kNegativeContent, or none if the model has no vectors.
  const DenseMatrix& vectors() const { return vectors_; }
  size_t positive_count() const { return positive_count_; }
  /// `age` must be below both kLatestCount and `positive_count`.
  ItemId get_latest_item(size_t age) const {
    return latest_items_[(positive_count_ - 1 - age) % kLatestCount];
  }

 private:
  void prune_tokens() {
    thread_local std::vector<float> priorities;
    thread_local std::vector<std::pair<std::uint32_t, ContentSums>> kept;
    priorities.assign(pad_size(sums_.size()), kernels::kMaskedLogit);
    std::ranges::transform(sums_, priorities.begin(), [](const ContentSums& sums) {
      return sums[kRecentContent] / 8 + sums[kMeanContent] + sums[kNegativeContent] / 4;
    });
    kept.clear();
    for (const std::uint32_t index : select_top_k(priorities, kMaxTokenCount * 2 / 3))
      kept.emplace_back(tokens_.keys()[index], sums_[index]);
    tokens_.clear();
    sums_.clear();
    for (const auto& [token, sums] : kept) {
      tokens_.insert(token);
      sums_.push_back(sums);
    }
  }

  const Tree& tree_;
  const ContentIndex& content_;
  IndexMap tokens_;
  std::vector<ContentSums> sums_;
  DenseMatrix vectors_{content_.vectors.empty() ? 0 : size_t{kNegativeContent}, ContentVectors::kWidth};
  std::array<ItemId, kLatestCount> latest_items_{};  // A ring buffer.
  size_t positive_count_ = 0;
  size_t negative_count_ = 0;
};

class ContentSource final : public CandidateSource {
 public:
  void retrieve_candidates(const RetrievalContext& context,
                           std::vector<ScoredSlot>& candidates) const override {
    constexpr size_t kDefaultItemCount = 3;
    const auto& profile = context.user.get_encoder<ContentProfile>();
    const NeighborGraph& graph = context.index.content->similar_items;
    // Few neighbors pass a selective filter, and without interactions no other source knows the user.
    const bool is_primary = context.eligible.is_selective() || context.index.online_statistics.is_untrained;
    const size_t length = context.get_retrieval_length();
    const size_t item_count =
        is_primary || length > kHistoryListLength ? ContentProfile::kLatestCount : kDefaultItemCount;
    float quota = is_primary ? ContentIndex::kSimilarItemCount + 0.5F * length : 0.3F * length;
    for (size_t age = 0; age < std::min(profile.positive_count(), item_count); ++age) {
      const size_t end = candidates.size() + std::ceil(quota);
      const auto append_neighbors = [&](ItemId item) {
        for (const NeighborEdge edge : graph.get_edges(item)) {
          if (candidates.size() == end) return;
          const SlotId leaf = context.index.tree.item_slot(edge.target);
          if (context.eligible.is_slot_eligible(leaf)) candidates.push_back({leaf, 0});
        }
      };
      append_neighbors(profile.get_latest_item(age));
      if (is_primary) {
        for (const NeighborEdge edge : graph.get_edges(profile.get_latest_item(age)))
          append_neighbors(edge.target);
      }
      quota *= is_primary ? ContentProfile::kDecay : 0.5F;
    }
  }
};

class ContentExtractor final : public FeatureExtractor {
 public:
  std::vector<FeatureColumn> list_columns() const override {
    using enum FeatureColumn::Transform;
    return {{"tokens_latest", kSignedLog},
            {"tokens_recent", kSignedLog},
            {"tokens_mean", kSignedLog},
            {"tokens_negative", kSignedLog},
            {"vector_latest"},
            {"vector_recent"},
            {"vector_mean"},
            {"item_is_cold"}};
  }

  void extract_features(const FeatureContext& context, const Matrix& out) const override {
    const ContentIndex& content = *context.index.content;
    const auto& profile = context.user.get_encoder<ContentProfile>();
    auto& scratch = get_thread_scratch<Scratch>();
    scratch.items.resize(out.rows);
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      const std::uint32_t row = context.rows[candidate];
      const ItemId item = scratch.items[candidate] = context.index.tree.leaves()[row];
      __builtin_prefetch(content.tokens.row(item).data());
      out.row(candidate).back() = static_cast<float>(!context.index.factors.statistics[row].has_users());
    }
    for (size_t channel = 0; channel < profile.vectors().rows(); ++channel) {
      kernels::dot_packed(content.vectors.view(), scratch.items, profile.vectors().row(channel).data(),
                          out.data + kContentChannelCount + channel, out.stride);
    }
    if (profile.tokens().empty()) return;

    // A table by token makes each lookup branch-free. Element 0 of `sums` stands for an absent token.
    scratch.positions.resize(std::max(scratch.positions.size(), content.tokens.column_count));
    std::uint8_t* const positions = scratch.positions.data();
    std::ranges::copy(profile.sums(), scratch.sums.begin() + 1);
    for (std::uint8_t position = 0; const std::uint32_t token : profile.tokens())
      positions[token] = ++position;
    for (size_t candidate = 0; candidate < out.rows; ++candidate) {
      ContentSums total{};
      for (const auto [token, weight] : content.tokens.row(scratch.items[candidate]))
        total += weight * scratch.sums[positions[token]];
      std::memcpy(out.row(candidate).data(), &total, sizeof total);
    }
    for (const std::uint32_t token : profile.tokens()) positions[token] = 0;
  }

 private:
  struct Scratch {
    std::vector<ItemId> items;
    std::vector<std::uint8_t> positions;  // Per token; all zero between calls.
    alignas(64) std::array<ContentSums, ContentProfile::kMaxTokenCount + 1> sums{};
  };
};

}  // namespace

std::unique_ptr<UserEncoder> make_content_encoder(const ItemIndex& index) {
  return std::make_unique<ContentProfile>(index);
}

std::shared_ptr<const CandidateSource> make_content_source() {
  return std::make_shared<ContentSource>();
}

void add_content_prior(Ranker& ranker, std::span<const FeatureColumn> columns) {
  for (size_t unit = 0;
       const auto& [name, weight] : {std::pair<std::string_view, float>{"tokens_recent", 0.5F},
                                     {"tokens_mean", 0.5F},
                                     {"tokens_negative", -0.5F},
                                     {"vector_mean", 1}}) {
    ranker.set_linear_term(unit++, std::ranges::find(columns, name, &FeatureColumn::name) - columns.begin(),
                           weight);
  }
}

FeatureExtractorPtr make_content_extractor(const ItemAttributes& /*attributes*/) {
  return std::make_shared<ContentExtractor>();
}

}  // namespace tpgr

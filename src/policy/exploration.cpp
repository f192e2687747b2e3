#include "policy/exploration.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/kernels.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// The probabilities of the three exploration components: the prior, the node policies and the softmax over
/// the candidates. The prior covers new items and those with a negligible probability under the node
/// policies.
struct MixtureWeights {
  static constexpr double kTreeFraction = 0.04;

  MixtureWeights(const PolicySession& session, double explore)
      : prior(explore * get_prior_exploration_fraction(session.online_statistics())),
        tree(std::min(explore * kTreeFraction, explore - prior)),
        candidates(explore - prior - tree) {}

  double prior;
  double tree;
  double candidates;
};

class ExplorationPrior final : public NodeScorer {
 public:
  explicit ExplorationPrior(const PolicySession& session)
      : logits_(session.exploration_logits()), stride_(session.unseen_items().tree().stride()) {}
  void compute_logits(NodeId node, std::span<float> out) const override {
    if (logits_.empty()) {
      std::ranges::fill(out, 0.0F);
    } else {
      std::ranges::copy(logits_.subspan(node * stride_, out.size()), out.begin());
    }
  }

 private:
  std::span<const float> logits_;
  size_t stride_;
};

}  // namespace

SlateSampler::SlateSampler(const PolicySession& session, const Eligibility& eligible, size_t k,
                           double explore)
    : session_(session),
      // An untrained model has no ranking to exploit.
      explore_(explore > 0 && session.online_statistics().is_untrained ? 1 : explore),
      eligible_(eligible) {
  if (k > kMaxSlateSize) {
    throw InputError(fmt::format(
        "k is  {}, but a list with exploration or in a replay is limited to {} items", k, kMaxSlateSize));
  }
  candidates_ = session.get_sorted_candidates(eligible, k);
  update_softmax();
}

void SlateSampler::update_softmax() {
  if (exhausted() || explore_ == 0) return;
  softmax_.assign(pad_size(candidates_.size()), kernels::kMaskedLogit);
  std::ranges::transform(candidates_, softmax_.begin(), &ScoredSlot::score);
  kernels::softmax(softmax_);
}

std::vector<ScoredSlot>::const_iterator SlateSampler::find_candidate(ItemId item) const {
  return std::ranges::find(candidates_, eligible_.tree().item_slot(item), &ScoredSlot::slot);
}

ItemId SlateSampler::sample_item(Random& random) const {
  const double uniform = random.uniform();
  if (uniform >= explore_) return get_best_item();
  const MixtureWeights weights(session_, explore_);
  if (uniform >= weights.prior + weights.tree) {
    const std::uint32_t index = kernels::sample_index(softmax_, random.uniform());
    require_finite_scores(index != kNone);
    return eligible_.tree().child(candidates_[index].slot);
  }
  std::vector<SlotId> path(eligible_.tree().depth());
  const ItemId item = uniform < weights.prior
                          ? sample_path(ExplorationPrior(session_), eligible_, random, path)
                          : sample_path(session_, eligible_, random, path);
  require_finite_scores(item != kNone);
  return item;
}

double SlateSampler::compute_probability(ItemId item) const {
  if (explore_ == 0) return item == get_best_item() ? 1 : 0;
  const MixtureWeights weights(session_, explore_);
  double probability = weights.prior * compute_path_probability(ExplorationPrior(session_), eligible_, item) +
                       weights.tree * compute_path_probability(session_, eligible_, item);
  if (const auto found = find_candidate(item); found != candidates_.end()) {
    probability += weights.candidates * softmax_[found - candidates_.begin()];
    if (found == candidates_.begin()) probability += 1 - explore_;
  }
  return std::min(probability, 1.0);
}

float SlateSampler::get_score(ItemId item) const {
  const auto found = find_candidate(item);
  return found == candidates_.end() ? candidates_.back().score : found->score;
}

void SlateSampler::advance(ItemId item) {
  eligible_.exclude(item);
  if (const auto found = find_candidate(item); found != candidates_.end()) {
    candidates_.erase(found);
    update_softmax();
  }
}

std::vector<SampledItem> sample_slate(const PolicySession& session, const Eligibility& eligible, size_t k,
                                      double explore, Random& random) {
  std::vector<SampledItem> slate;
  slate.reserve(std::min<size_t>(k, 1024));
  for (SlateSampler sampler(session, eligible, k, explore); k > 0 && !sampler.exhausted();) {
    const ItemId item = sampler.sample_item(random);
    slate.push_back({{item, sampler.get_score(item)}, sampler.compute_probability(item)});
    if (slate.size() == k) break;
    sampler.advance(item);
  }
  return slate;
}

}  // namespace tpgr

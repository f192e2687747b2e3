#include "models/tpgr/paper_trainer.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "embedding/factorization.h"
#include "models/tpgr/paper_reinforce.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

constexpr size_t kEmbeddingSize = 8;
constexpr std::array<size_t, 2> kHiddenWidths{32, 16};
constexpr size_t kDefaultDepth = 2;
constexpr size_t kDefaultEpisodes = 800'000;
/// `fit_all_users` runs for the best iteration count of `fit`, divided by this.
constexpr size_t kAllUsersDivisor = 4;

/// Returns item factors, scaled so that each dimension has a mean square of 1 over the interactions.
DenseMatrix compute_item_embeddings(const CsrMatrix& users, Random random) {
  const CsrMatrix by_item = users.transpose();
  DenseMatrix embeddings = compute_item_factors(users, kEmbeddingSize, random);
  std::array<double, kEmbeddingSize> squares{};
  for (ItemId item = 0; item < embeddings.rows(); ++item) {
    for (size_t axis = 0; axis < kEmbeddingSize; ++axis)
      squares[axis] += by_item.row(item).size() * std::pow(embeddings.row(item)[axis], 2);
  }
  for (ItemId item = 0; item < embeddings.rows(); ++item) {
    for (size_t axis = 0; axis < kEmbeddingSize; ++axis) {
      if (squares[axis] > 0) embeddings.row(item)[axis] /= std::sqrt(squares[axis] / users.entries.size());
    }
  }
  return embeddings;
}

class PaperTrainer final : public Trainer {
 public:
  explicit PaperTrainer(const TrainingJob& job) : job_(job) {
    settings_.rules = job.get_episode_rules();
    settings_.discount = job.options.discount;
    settings_.learning_rate = get_option_or(job.options.learning_rate, settings_.learning_rate);
  }

  /// The copies are the weights, Adam's two moments, the best weights, the gradients and the checkpoint.
  double estimate_memory_bytes() const override {
    constexpr double kCopies = 9;
    const TreeShape shape = get_tree_shape();
    double node_count = 1;
    for (double level = 1; const size_t split : shape.splits) node_count += level *= split;
    const Mlp node(std::array{pad_size(kEmbeddingSize + Sru::kRewardBucketCount + Sru::kCountFeatureCount),
                              kHiddenWidths[0], kHiddenWidths[1], pad_size(shape.fanout)});
    return kCopies * node_count * node.parameter_count() * sizeof(float) +
           3.0 * job_.data.interactions.entries.size() * sizeof(SparseEntry);
  }

  StageResult fit() override {
    const CsrMatrix training = job_.data.interactions.select_rows(job_.split.training);
    const CsrMatrix validation = job_.get_validation_users();
    report_stage("item embeddings", job_.callbacks);
    DenseMatrix embeddings = compute_item_embeddings(training, job_.random.fork({kEmbeddings}));
    report_stage("tree", job_.callbacks);
    Tree tree = build_tree(training, TreeBuildOptions::from(job_.options, job_.custom_tree),
                           {get_tree_shape()}, job_.callbacks, job_.random.fork({kTree}));
    policy_ = std::make_shared<PaperPolicy>(std::move(tree), std::move(embeddings), kHiddenWidths,
                                            get_option_or(job_.options.beam, size_t{1}),
                                            job_.random.fork({kNetworks}));
    reinforce_.emplace(*policy_, settings_);

    Stage stage = make_reinforce_stage("policy gradient", training, kFit);
    stage.validate = [&] {
      return compute_mean_reward(policy_->make_agent_factory(), validation, job_.get_episode_rules());
    };
    stage.baseline_score = job_.compute_baseline_reward(validation);
    stage.max_iterations =
        ceil_div(get_option_or(job_.options.episodes, kDefaultEpisodes), stage.episodes_per_iteration);
    stage.max_seconds = job_.get_remaining_seconds() * kAllUsersDivisor / (kAllUsersDivisor + 1);
    return fit_result_ = job_.run(stage);
  }

  StageResult fit_all_users() override {
    const CsrMatrix all_users = job_.data.interactions.select_rows(job_.split.get_non_holdout_users());
    Stage stage = make_reinforce_stage("learning from every user", all_users, kFitAllUsers);
    stage.max_iterations = fit_result_.best_iteration / kAllUsersDivisor + 1;
    stage.max_seconds = job_.get_remaining_seconds();
    return job_.run(stage);
  }

  std::shared_ptr<const Policy> policy() const override { return policy_; }

 private:
  enum Stream : std::uint8_t { kEmbeddings, kTree, kNetworks, kFit, kFitAllUsers };

  TreeShape get_tree_shape() const {
    return TreeShape::make_balanced(job_.data.interactions.column_count,
                                    get_option_or(job_.options.depth, kDefaultDepth));
  }

  Stage make_reinforce_stage(std::string name, const CsrMatrix& users, Stream stream) {
    return {.name = std::move(name),
            .parameters = {policy_->sru.parameters(), policy_->nodes.parameters.values()},
            .optimizer_states = reinforce_->optimizer_states(),
            .train_step =
                [this, &users, stream](Iteration iteration) {
                  return reinforce_->train_step(users, fit_result_.iteration_count + iteration.index,
                                                job_.random.fork({stream, iteration.index}));
                },
            .episodes_per_iteration = settings_.episodes_per_iteration(),
            .validation_interval = 50,
            .early_stopping_rounds = 15};
  }

  TrainingJob job_;
  ReinforceSettings settings_;
  std::shared_ptr<PaperPolicy> policy_;
  std::optional<PaperReinforce> reinforce_;
  StageResult fit_result_;
};

}  // namespace

std::unique_ptr<Trainer> make_paper_trainer(const TrainingJob& job) {
  if (job.options.dimensions != TrainOptions().dimensions) {
    throw InputError(fmt::format("{} applies only to the default model; drop it, or drop {}",
                                 format_option("dimensions"), format_option("preset", job.options.preset)));
  }
  return std::make_unique<PaperTrainer>(job);
}

}  // namespace tpgr

#include "models/two_stage/pipeline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/scratch.h"
#include "models/two_stage/content/content_features.h"
#include "models/two_stage/encoders/kalman_encoder.h"
#include "models/two_stage/encoders/neighbor_scores.h"
#include "models/two_stage/sequence/sequence_part.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

template <class Signature>
struct Registration {
  std::string_view name;
  Signature* factory;
};

constexpr Registration<std::unique_ptr<UserEncoder>(const ItemIndex&)> kEncoders[] = {
    {"kalman",
     [](const ItemIndex& index) -> std::unique_ptr<UserEncoder> {
       return std::make_unique<KalmanEncoder>(index);
     }},
    {"item_knn",
     [](const ItemIndex& index) -> std::unique_ptr<UserEncoder> {
       return std::make_unique<NeighborScores>(index.neighbors);
     }},
    {"content", make_content_encoder},
};

constexpr Registration<std::shared_ptr<const CandidateSource>()> kSources[] = {
    {"item_knn", make_item_knn_source},
    {"tree_beam", make_tree_beam_source},
    {"content", make_content_source},
};

constexpr Registration<FeatureExtractorPtr(const ItemAttributes&)> kExtractors[] = {
#define TPGR_FEATURE_EXTRACTOR(name, factory) {name, factory},
#include "models/two_stage/ranking/feature_registry.inc"
#undef TPGR_FEATURE_EXTRACTOR
};

constexpr Registration<SequencePart()> kSequenceParts[] = {
    {"trends", make_trends_part},   {"impressions", make_impressions_part},
    {"repeats", make_repeats_part}, {"transitions", make_transitions_part},
    {"encoder", make_encoder_part}, {"sequence-tree", make_sequence_tree_part},
};

std::string join_names(const auto& registry, std::string_view excluded_name = "") {
  std::vector<std::string_view> names;
  for (const auto& entry : registry) {
    if (entry.name != excluded_name) names.push_back(entry.name);
  }
  return fmt::to_string(fmt::join(names, ","));
}

bool contains_name(std::string_view names, std::string_view name) {
  return std::ranges::contains(std::views::split(names, ','), name,
                               [](auto part) { return std::string_view(part); });
}

/// Returns the factory of each of `names`, which must start with `required`.
template <class Signature, size_t Size>
std::vector<Signature*> find_factories(const Registration<Signature> (&registry)[Size], std::string_view kind,
                                       std::string_view names, std::string_view required) {
  std::vector<Signature*> factories;
  for (const auto token : std::views::split(names, ',')) {
    const std::string_view name(token);
    const auto* const entry = std::ranges::find(registry, name, &Registration<Signature>::name);
    if (entry == std::end(registry)) {
      throw InputError(
          fmt::format("the model lists the unknown {} {:?} (this version has {}); load it with the "
                      "version of tpgr that trained it",
                      kind, name, join_names(registry)));
    }
    if (std::ranges::contains(factories, entry->factory))
      throw InputError(fmt::format("the model is damaged: it lists the {} {:?} twice", kind, name));
    factories.push_back(entry->factory);
  }
  if (!required.empty() && !fmt::format("{},", names).starts_with(fmt::format("{},", required)))
    throw InputError(
        fmt::format("the model is damaged: its {}s {:?} must start with {:?}", kind, names, required));
  return factories;
}

struct PipelineScratch {
  std::vector<bool> is_retrieved;  // Per row; all false between calls.
  std::vector<std::uint32_t> rows;
  Array<float> features;
};

}  // namespace

bool ComponentNames::has_sequence_part(std::string_view name) const {
  return contains_name(sequence_parts, name);
}

bool ComponentNames::matches_content(bool has_content) const {
  return std::ranges::all_of(std::array{&encoders, &sources, &features}, [&](const std::string* names) {
    return contains_name(*names, "content") == has_content;
  });
}

ComponentNames ComponentNames::list_registered(bool has_content) {
  const std::string_view excluded_name = has_content ? "" : "content";
  return {join_names(kEncoders, excluded_name), join_names(kSources, excluded_name),
          join_names(kExtractors, excluded_name)};
}

Pipeline::Pipeline(const ComponentNames& names, const ItemAttributes& attributes) {
  // The session phase, the ranker's base score and the guarantee of a full list rely on these.
  const ComponentNames required;
  encoder_factories_ = find_factories(kEncoders, "user encoder", names.encoders, required.encoders);
  for (const auto factory : find_factories(kSources, "candidate source", names.sources, required.sources))
    sources_.push_back(factory());
  for (const auto factory :
       find_factories(kExtractors, "feature extractor", names.features, required.features)) {
    if (const FeatureExtractorPtr extractor = factory(attributes)) add_extractor(extractor);
  }
  columns_.resize(base_column_count_ = pad_size(columns_.size()));

  for (const auto factory : find_factories(kSequenceParts, "sequence part", names.sequence_parts, "")) {
    const SequencePart part = factory();
    if (part.make_encoder != nullptr) encoder_factories_.push_back(part.make_encoder);
    // Later parts are more personalized, and the earlier ones fill what they leave.
    if (part.source) sources_.insert(sources_.begin(), part.source);
    sequence_source_count_ += static_cast<size_t>(part.source != nullptr);
    add_extractor(part.extractor);
  }
  columns_.resize(pad_size(columns_.size()));
}

void Pipeline::add_extractor(const FeatureExtractorPtr& extractor) {
  const std::vector<FeatureColumn> columns = extractor->list_columns();
  column_groups_.push_back({extractor, columns_.size(), columns.size()});
  columns_.append_range(columns);
  if (item_topics_.empty()) item_topics_ = extractor->item_topics();
}

CompositeEncoder Pipeline::make_encoder(const ItemIndex& index) const {
  std::vector<std::unique_ptr<UserEncoder>> encoders;
  encoders.reserve(encoder_factories_.size());
  for (const auto factory : encoder_factories_) encoders.push_back(factory(index));
  return CompositeEncoder(std::move(encoders));
}

void Pipeline::retrieve_candidates(const RetrievalContext& context,
                                   std::vector<ScoredSlot>& candidates) const {
  const ItemIndex& index = context.index;
  std::vector<bool>& is_retrieved = get_thread_scratch<PipelineScratch>().is_retrieved;
  if (is_retrieved.size() < index.factors.rows()) is_retrieved.resize(index.factors.rows());
  candidates.clear();
  for (const auto& source :
       std::span(sources_).subspan(context.phase == kSequencePhase ? 0 : sequence_source_count_)) {
    size_t unique_count = candidates.size();
    source->retrieve_candidates(context, candidates);
    for (const ScoredSlot leaf : std::span(candidates).subspan(unique_count)) {
      auto flag = is_retrieved[index.get_leaf_row(leaf.slot)];
      candidates[unique_count] = leaf;
      unique_count += static_cast<size_t>(!flag);
      flag = true;
    }
    candidates.resize(unique_count);
  }
  for (const ScoredSlot leaf : candidates) is_retrieved[index.get_leaf_row(leaf.slot)] = false;
}

Matrix Pipeline::extract_features(FeatureContext context, SessionPhase phase) const {
  auto& scratch = get_thread_scratch<PipelineScratch>();
  const ItemIndex& index = context.index;
  const Matrix features =
      get_scratch_matrix(scratch.features, context.candidates.size(), get_columns(phase).size());
  if (features.rows == 0) return features;
  scratch.rows.resize(features.rows);
  for (size_t candidate = 0; candidate < features.rows; ++candidate) {
    const std::uint32_t row = scratch.rows[candidate] =
        index.get_leaf_row(context.candidates[candidate].slot);
    index.factors.prefetch_row(row);
    if (phase == kSequencePhase) index.sequence.prefetch_row(row);
  }
  std::fill_n(features.data, features.rows * features.cols, 0.0F);
  context.rows = scratch.rows;
  context.features = features;
  for (const auto& [extractor, first_column, column_count] : column_groups_) {
    if (first_column >= features.cols) break;
    extractor->extract_features(context,
                                {features.data + first_column, features.rows, column_count, features.stride});
  }
  return features;
}

}  // namespace tpgr

// The components that a model with a ContentIndex adds to its pipeline, each under the name "content".
#pragma once

#include "models/two_stage/ranking/ranker.h"
#include "models/two_stage/retrieval/candidate_source.h"

namespace tpgr {

/// Sums the tokens and vectors of the user's items.
std::unique_ptr<UserEncoder> make_content_encoder(const ItemIndex& index);
/// The items that are most similar to the user's latest positive ones.
std::shared_ptr<const CandidateSource> make_content_source();

/// Makes an untrained `ranker`, whose inputs are `columns`, prefer items that resemble the user's positive
/// ones.
void add_content_prior(Ranker& ranker, std::span<const FeatureColumn> columns);

}  // namespace tpgr

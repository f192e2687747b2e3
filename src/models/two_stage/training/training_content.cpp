#include "models/two_stage/training/training_content.h"

namespace tpgr {

ContentIndexPtr fit_content(const TrainingJob& job) {
  const DenseMatrix no_vectors;
  const Catalog& catalog = job.data.catalog;
  const DenseMatrix& vectors = job.custom_tree != nullptr ? job.custom_tree->vectors : no_vectors;
  const bool has_input =
      catalog.titles.has_text() || catalog.attributes.keys().size() > 0 || vectors.rows() > 0;
  if (!has_input || job.options.without == "content") return nullptr;
  report_stage("item content", job.callbacks);
  const Random random = job.random.fork({kNone - 1});
  const std::vector<ItemPair> pairs =
      sample_item_pairs(job.data.interactions, job.split.training, !job.data.times.empty(), random.fork({0}));
  const auto content =
      std::make_shared<ContentIndex>(ContentIndex::fit(catalog, vectors, pairs, random.fork({1})));
  if (content->empty()) return nullptr;
  content->link_similar_items();
  return content;
}

std::vector<ItemId> hide_fold_items(const TrainingJob& job, size_t fold) {
  return hide_random_items(job.data.interactions, job.random.fork({kNone - 2, fold}));
}

}  // namespace tpgr

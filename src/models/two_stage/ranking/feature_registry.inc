// The feature extractors of a newly trained model, in column order: the name in model files, then the
// factory function. Append new entries. Stored models rely on the names and columns of the existing ones.
TPGR_FEATURE_EXTRACTOR("item_knn", make_item_knn_extractor)
TPGR_FEATURE_EXTRACTOR("factor_scores", make_factor_score_extractor)
TPGR_FEATURE_EXTRACTOR("statistics", make_statistics_extractor)
TPGR_FEATURE_EXTRACTOR("topic_recency", make_topic_recency_extractor)
TPGR_FEATURE_EXTRACTOR("content", make_content_extractor)

#include "model/model_file.h"

#include <fmt/format.h>

#include "model/presets.h"
#include "models/two_stage/two_stage_policy.h"
#include "tpgr/error.h"

namespace tpgr {
namespace {

/// The users of a format 1 model file: a hash of each id and, optionally, their merged rewards.
struct EmbeddedUsers {
  Array<std::uint64_t> hashes;
  CsrMatrix rows;  ///< One row per hash, or no rows.
  TextList item_ids;

  static void serialize(auto& self, auto& archive) {
    archive("users.hashes", self.hashes);
    archive("users.rows", self.rows);
    archive("catalog.ids.texts", self.item_ids);
  }
};

std::shared_ptr<const UserData> convert_to_user_data(const EmbeddedUsers& embedded,
                                                     const RewardScale& scale) {
  auto data = std::make_shared<UserData>(embedded.hashes, TextList(), embedded.item_ids, embedded.rows);
  for (size_t user = 0; user < data->size(); ++user) data->ids.push_back("");
  data->events.starts.resize(data->size() + 1);
  convert_to_values(data->events.entries, scale);
  return data;
}

LearnedUsers read_embedded_users(ArchiveReader& archive, const ModelState& model) {
  const auto embedded = std::make_shared<EmbeddedUsers>();
  archive("model", *embedded);
  const CsrMatrix& rows = embedded->rows;
  const bool has_rows = rows.row_count() == embedded->hashes.size();
  archive.require(std::ranges::is_sorted(embedded->hashes) && (has_rows || rows.row_count() == 0) &&
                      (rows.column_count == 0 || rows.column_count == model.catalog.size()),
                  "model.users");
  // The identity is a content hash, so that models promoted from this one share its users file.
  ArchiveWriter content;
  content("model", *embedded);
  return {.count = embedded->hashes.size(),
          .identity = model.options.forget_rows ? 0 : content.compute_fingerprint() | 1,
          .data_loader = [embedded, scale = model.scale] { return convert_to_user_data(*embedded, scale); },
          .has_rows = has_rows};
}

bool is_item_permutation(const Array<ItemId>& list, size_t item_count) {
  std::vector<bool> listed(item_count);
  for (const ItemId item : list) {
    if (item >= item_count || listed[item]) return false;
    listed[item] = true;
  }
  return list.size() == item_count;
}

/// Checks that the sections agree with each other. Each has already validated itself.
void check_consistency(const ModelState& model, const ArchiveReader& archive) {
  const size_t item_count = model.catalog.size();
  const auto is_empty_or_per_item = [&](size_t size) { return size == 0 || size == item_count; };
  const auto is_valid_neighbor = [&](ContentNeighbor neighbor) {
    return std::max(neighbor.item, neighbor.warm_item) < item_count;
  };
  const auto is_valid_topic = [&](Topic topic) {
    return topic == kNone || topic < model.options.simulator.topics;
  };
  archive.require(model.policy->tree().item_count() == item_count, "model.catalog");
  archive.require(is_item_permutation(model.fixed_list, item_count), "model.fixed_list");
  archive.require(all_satisfy(model.content_neighbors, is_valid_neighbor), "model.anchors");
  archive.require(std::ranges::is_sorted(model.removed_items), "model.removed_items");
  archive.require(is_empty_or_per_item(model.topics.size()) && all_satisfy(model.topics, is_valid_topic),
                  "model.topics");
  archive.require(is_empty_or_per_item(model.custom_tree.vectors.rows()) &&
                      is_empty_or_per_item(model.custom_tree.hierarchy.groups.size()),
                  "model.own_tree");
  // An update projects the stored vectors again.
  const ContentIndex* const content =
      model.updatable_policy ? model.updatable_policy->index.content.get() : nullptr;
  const DenseMatrix& vectors = model.custom_tree.vectors;
  archive.require(content == nullptr || content->vectors.empty() ||
                      (vectors.rows() == item_count && vectors.cols() == content->vectors.projection.rows()),
                  "model.own_tree.vectors");
}

}  // namespace

void add_model(const ModelState& model, ArchiveWriter& archive) {
  archive("model", model);
  model.policy->save(archive);
}

std::shared_ptr<ModelState> read_model(ArchiveReader& archive) {
  auto model = std::make_shared<ModelState>();
  archive("model", *model);
  try {
    check_options(model->options);
  } catch (const InputError&) {
    archive.require(false, "model.options");
  }
  model->checksum = fmt::format("{:016x}", archive.stored_checksum());
  model->format_version = archive.stored_version();
  const Preset& preset = get_preset(model->options.preset);
  preset.read_policy(archive, preset.name, *model);
  check_consistency(*model, archive);
  if (!archive.has_optional_section("model.users.count", true))
    model->users = read_embedded_users(archive, *model);
  model->integer_ids = model->catalog.has_integer_ids();
  return model;
}

}  // namespace tpgr

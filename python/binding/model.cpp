#include <nanobind/ndarray.h>

#include <unordered_map>

#include "binding.h"

namespace tpgr::python {
namespace {

template <class Value>
nb::object to_numpy(std::vector<Value>&& values) {
  auto* const storage = new std::vector<Value>(std::move(values));
  const nb::capsule owner(storage,
                          [](void* block) noexcept { delete static_cast<std::vector<Value>*>(block); });
  return nb::cast(nb::ndarray<nb::numpy, Value>(storage->data(), {storage->size()}, owner));
}

/// Collects recommendation lists as dictionary-encoded columns, with one Python object per user and item.
class ListColumns {
 public:
  void add(std::string_view user, std::span<const Recommendation> list) {
    for (std::int32_t rank = 1; const Recommendation& entry : list) {
      const auto [known, is_new] = item_indices_.try_emplace(entry.item.data(), distinct_items_.size());
      if (is_new) distinct_items_.push_back(entry);
      user_.push_back(user_ids_.size());
      rank_.push_back(rank++);
      item_.push_back(known->second);
      score_.push_back(entry.score);
      probability_.push_back(entry.probability);
    }
    user_ids_.emplace_back(user);
  }

  std::span<const std::string> users() const { return user_ids_; }

  /// Returns the columns and, for each encoded column, (dictionary values, whether they are ints).
  std::pair<nb::dict, nb::dict> release(const ModelInfo& info, bool integer_users) {
    nb::list users;
    nb::list items;
    nb::list titles;
    for (const std::string& user : user_ids_) users.append(to_id(user, integer_users));
    for (const Recommendation& entry : distinct_items_) {
      items.append(to_id(entry.item, info.integer_ids));
      if (info.has_titles) titles.append(to_text(entry.title));
    }
    nb::dict columns;
    nb::dict values;
    columns["user"] = to_numpy(std::move(user_));
    columns["rank"] = to_numpy(std::move(rank_));
    columns["item"] = to_numpy(std::move(item_));
    columns["score"] = to_numpy(std::move(score_));
    columns["probability"] = to_numpy(std::move(probability_));
    values["user"] = nb::make_tuple(users, integer_users);
    values["item"] = nb::make_tuple(items, info.integer_ids);
    if (info.has_titles) {
      columns["title"] = nb::object(columns["item"]);
      values["title"] = nb::make_tuple(titles, false);
    }
    return {columns, values};
  }

 private:
  std::vector<std::string> user_ids_;
  std::vector<Recommendation> distinct_items_;
  std::unordered_map<const char*, std::uint32_t> item_indices_;  // Keyed by the address of the id.
  std::vector<std::uint32_t> user_, item_;
  std::vector<std::int32_t> rank_;
  std::vector<float> score_;
  std::vector<double> probability_;
};

nb::tuple recommend_all(const Model& model, const nb::dict& keywords) {
  RecommendOptions options;
  ReadOptions read_options;
  set_options(keywords, options, read_options);
  ListColumns lists;
  const std::vector<std::string> notes = LongCall().run([&] {
    return model.recommend(options, read_options,
                           [&](std::string_view user, auto list) { lists.add(user, list); });
  });
  const auto [columns, values] = lists.release(
      model.info(),
      are_integer_users(lists.users(), options.history.empty() ? options.user_features : options.history,
                        read_options));
  return nb::make_tuple(columns, values, to_texts(notes));
}

/// Returns the filter, keywords with its resolved ids (which recreate it without the files), and notes.
nb::tuple make_filter(const Model& model, const nb::dict& keywords) {
  RecommendOptions options;
  ReadOptions read_options;
  set_options(keywords, options, read_options);
  std::vector<std::string> notes;
  const FilterRules rules =
      LongCall().run([&] { return model.read_filter_rules(options, read_options, notes); });
  nb::dict resolved;
  if (!rules.exclude.empty()) resolved["exclude"] = to_ids(rules.exclude, false);
  if (rules.only) resolved["only"] = to_ids(*rules.only, false);
  resolved["where"] = to_ids(rules.where, false);
  const Filter filter = LongCall().run([&] { return model.filter(rules); });
  notes.append_range(filter.notes());
  return nb::make_tuple(filter, resolved, to_texts(notes));
}

template <std::string (Model::*kSerialize)() const>
nb::bytes serialize_model(const Model& model) {
  const std::string content = LongCall().run([&] { return (model.*kSerialize)(); });
  return nb::bytes(content.data(), content.size());
}

nb::dict to_tree_dict(const TreeView& view, bool integer_ids) {
  nb::list items;
  for (const TreeView::Item& item : view.items) {
    nb::dict entry;
    entry["item"] = to_id(item.id, integer_ids);
    if (!item.title.empty()) entry["title"] = to_text(item.title);
    items.append(entry);
  }
  nb::list children;
  for (const TreeView& child : view.children) children.append(to_tree_dict(child, integer_ids));
  nb::dict node;
  node["size"] = view.size;
  node["items"] = items;
  node["children"] = children;
  return node;
}

}  // namespace

void bind_model(nb::module_& module) {
  using Path = std::filesystem::path;
  nb::class_<Filter>(module, "Filter").def("eligible_items", &Filter::eligible_items);

  nb::class_<Model>(module, "Model")
      .def_static("load", [](const Path& path) { return LongCall().run([&] { return Model::load(path); }); })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const nb::bytes& users_bytes) {
                    const std::string_view content(bytes.c_str(), bytes.size());
                    const std::string_view users_content(users_bytes.c_str(), users_bytes.size());
                    return LongCall().run([&] { return Model::from_bytes(content, users_content); });
                  })
      .def("save", [](const Model& self, const Path& path,
                      bool force) { LongCall().run([&] { self.save(path, force); }); })
      .def("to_bytes", serialize_model<&Model::to_bytes>)
      .def("users_to_bytes", serialize_model<&Model::users_to_bytes>)
      .def("info", [](const Model& self) { return to_json_and_text(self.info()); })
      .def("has_item", [](const Model& self, nb::handle item) { return self.has_item(from_id(item)); })
      .def("tree",
           [](const Model& self, std::size_t levels, std::size_t examples) {
             return to_tree_dict(LongCall().run([&] { return self.tree(levels, examples); }),
                                 self.info().integer_ids);
           })
      .def("filter", make_filter)
      .def("recommend", recommend_all);
}

}  // namespace tpgr::python

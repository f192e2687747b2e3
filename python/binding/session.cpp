// Session calls take microseconds, so they hold the GIL, which also makes a session thread-safe.
#include <cmath>

#include "binding.h"

namespace tpgr::python {
namespace {

/// A Recommendation whose Python field objects are created lazily.
struct ListEntry {
  Recommendation value;
  bool integer_id = false;
  std::shared_ptr<const void> texts;  ///< Keeps the id and the title alive.

  nb::object item() const { return to_id(value.item, integer_id); }
  nb::tuple fields() const {
    return nb::make_tuple(item(), value.score, value.probability, to_text(value.title));
  }
};

void construct_entry(ListEntry* entry, nb::handle item, float score, double probability, std::string title) {
  auto texts = std::make_shared<std::pair<std::string, std::string>>(from_id(item), std::move(title));
  new (entry)
      ListEntry{{texts->first, texts->second, score, probability}, !PyUnicode_Check(item.ptr()), texts};
}

std::optional<double> to_rating(nb::handle rating) {
  if (rating.is_none()) return {};
  double value = 0;
  if (nb::try_cast(rating, value)) return value;
  // pandas.NA is detected by its type name, because pandas is optional.
  if (!std::string_view(nb::inst_name(rating).c_str()).ends_with("NAType"))
    throw_type_error("a rating", rating, "a number, or None for no feedback");
  return {};
}

/// `str` gives a Unix time or ISO 8601 for numbers and for the date types of Python, NumPy and pandas.
std::optional<double> to_time(nb::handle time) {
  if (time.is_none()) return {};
  return parse_time(from_id(nb::str(time)));
}

/// `context` is None or a dict from str to str.
Context to_context(nb::handle context) {
  Context result;
  if (context.is_none()) return result;
  for (const auto [key, value] : nb::cast<nb::dict>(context)) result.emplace(from_id(key), from_id(value));
  return result;
}

/// A session with Python ids, ratings and times. It is pickled as its event sequence.
class PythonSession {
 public:
  PythonSession(const Model& model, std::optional<std::uint64_t> seed)
      : model_(std::make_shared<Model>(model)), session_(model.session(seed)) {
    const ModelInfo info = model.info();
    integer_ids_ = info.integer_ids;
    like_value_ = info.highest_value;
  }

  nb::list recommend(std::int64_t k, const Filter* filter, bool repeats, double explore, nb::handle time,
                     nb::handle context) {
    Option{"k", "", 1}.check(k);
    const Request request{.k = static_cast<std::size_t>(k),
                          .repeats = repeats,
                          .explore = explore,
                          .time = to_time(time),
                          .context = to_context(context)};
    nb::list list;
    for (const Recommendation& entry : session_.recommend(request, filter))
      list.append(ListEntry{entry, integer_ids_, model_});
    return list;
  }

  void feedback(nb::handle item, nb::handle rating, nb::handle time) {
    session_.feedback(from_id(item), to_rating(rating), to_time(time));
  }

  /// Each event is a liked id, (id, rating) or (id, rating, time). Returns the number with an unknown item.
  std::size_t replay(const nb::iterable& events) {
    std::size_t unknown = 0;
    for (const nb::handle event : events) {
      const bool has_fields = PyTuple_Check(event.ptr()) || PyList_Check(event.ptr());
      const std::size_t field_count = has_fields ? nb::len(event) : 0;
      if (has_fields && field_count != 2 && field_count != 3)
        throw InputError("a history holds ids, (id, rating) pairs or (id, rating, time) triples");
      const std::string item = has_fields ? from_id(event[0]) : from_id(event);
      std::optional<double> rating = has_fields ? to_rating(event[1]) : like_value_;
      const std::optional<double> time = field_count == 3 ? to_time(event[2]) : std::nullopt;
      if (rating && std::isnan(*rating)) rating.reset();
      if (model_->has_item(item)) {
        session_.feedback(item, rating, time);
      } else {
        ++unknown;
      }
    }
    return unknown;
  }

  nb::list get_history() const {
    nb::list events;
    for (const auto& [item, rating] : session_.get_history())
      events.append(nb::make_tuple(to_id(item, integer_ids_), rating));
    return events;
  }

  /// Returns a consistent snapshot of (seed, number of sampled lists, sequence).
  nb::tuple get_state() const {
    // Copied first: creating Python objects can run a finalizer, which lets another thread add feedback.
    const auto [sequence, draws] = std::pair(session_.get_sequence(), session_.draws());
    nb::list rows;
    for (const auto& [item, value, time, was_skipped] : sequence)
      rows.append(nb::make_tuple(to_id(item, integer_ids_), value, time, was_skipped));
    return nb::make_tuple(draws.seed, draws.lists, rows);
  }

  void restore_sequence(const nb::list& rows) {
    std::vector<SequenceEntry> sequence;
    for (const nb::handle row : rows)
      sequence.emplace_back(from_id(row[0]), to_rating(row[1]), nb::cast<std::optional<double>>(row[2]),
                            nb::cast<bool>(row[3]));
    session_.restore_sequence(sequence);
  }

  void resume(std::optional<std::uint64_t> seed, std::uint64_t lists) { session_.resume({seed, lists}); }

 private:
  std::shared_ptr<const Model> model_;
  Session session_;
  bool integer_ids_ = false;
  double like_value_ = 1;
};

void bind_entry(nb::module_& module) {
  nb::class_<ListEntry>(module, "Recommendation", "One position of a list.")
      .def("__init__", construct_entry, nb::arg("item"), nb::arg("score"), nb::arg("probability"),
           nb::arg("title"))
      .def_prop_ro("item", &ListEntry::item, "The id, in the type that the model was trained with.")
      .def_prop_ro(
          "score", [](const ListEntry& self) { return self.value.score; },
          "Higher is better. Comparable only within one list.")
      .def_prop_ro(
          "probability", [](const ListEntry& self) { return self.value.probability; },
          "The propensity: the probability of this item at this position, given the preceding items.")
      .def_prop_ro(
          "title", [](const ListEntry& self) { return to_text(self.value.title); },
          "Empty if the item has no title.")
      .def(
          "__eq__",
          [](const ListEntry& self, const ListEntry& other) { return self.fields().equal(other.fields()); },
          nb::is_operator())
      .def("__hash__", [](const ListEntry& self) { return nb::hash(self.fields()); })
      .def("__reduce__",
           [](const ListEntry& self) { return nb::make_tuple(nb::type<ListEntry>(), self.fields()); })
      .def("__repr__", [](const ListEntry& self) {
        return nb::str("Recommendation(item={!r}, score={:.4g}, probability={:.4g}, title={!r})")
            .attr("format")(*self.fields());
      });
}

}  // namespace

void bind_session(nb::module_& module) {
  bind_entry(module);
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const Model&, std::optional<std::uint64_t>>(), nb::arg("model"), nb::arg("seed").none())
      .def("recommend", &PythonSession::recommend, nb::arg("k"), nb::arg("filter").none(), nb::arg("repeats"),
           nb::arg("explore"), nb::arg("time").none(), nb::arg("context").none())
      .def("feedback", &PythonSession::feedback, nb::arg("item").none(), nb::arg("rating").none(),
           nb::arg("time").none())
      .def("replay", &PythonSession::replay)
      .def("get_history", &PythonSession::get_history)
      .def("get_state", &PythonSession::get_state)
      .def("restore_sequence", &PythonSession::restore_sequence)
      .def("resume", &PythonSession::resume, nb::arg("seed").none(), nb::arg("lists"));
}

}  // namespace tpgr::python

// Creates a Source for tpgr._tables. Columns are viewed without copying, and converted only on demand.
#include <nanobind/ndarray.h>

#include "binding.h"
#include "gil.h"

namespace tpgr::python {
namespace {

/// Returns a pointer whose deleter acquires the GIL, for Python objects that the library may release without
/// it.
template <class Content>
std::shared_ptr<Content> make_shared_with_gil(Content content) {
  return {new Content(std::move(content)), [](Content* dropped) { with_gil([&] { delete dropped; }); }};
}

struct CellStorage {
  nb::object fetched;
  std::vector<std::string_view> texts;
};

template <class Cell>
std::optional<std::span<const Cell>> view_array(nb::handle object) {
  nb::ndarray<const Cell, nb::ndim<1>, nb::c_contig, nb::device::cpu> array;
  if (!nb::try_cast(object, array, false)) return {};
  return std::span(array.data(), array.size());
}

template <class... Cell>
void view_numbers(nb::handle array, Column& column) {
  const auto attempt = [&](const auto& view) {
    if (view) column.cells = *view;
    return view.has_value();
  };
  if (!(attempt(view_array<Cell>(array)) || ...))
    throw_type_error("a column", array, "a flat array of numbers");
}

std::vector<std::string_view> view_texts(const nb::list& cells) {
  std::vector<std::string_view> texts;
  texts.reserve(cells.size());
  for (const nb::handle cell : cells) {
    Py_ssize_t size = 0;
    const char* const bytes = PyUnicode_AsUTF8AndSize(cell.ptr(), &size);
    if (bytes == nullptr) {
      if (PyErr_ExceptionMatches(PyExc_UnicodeError) == 0) throw nb::python_error();
      PyErr_Clear();
    }
    // A lone surrogate becomes invalid UTF-8, which the reader reports with its row number.
    texts.push_back(bytes != nullptr ? std::string_view(bytes, size) : "\xff");
  }
  return texts;
}

/// Views an Arrow string array, given as (offsets, bytes).
std::vector<std::string_view> view_packed_texts(const nb::object& parts) {
  const auto offsets = view_array<std::int64_t>(parts[0]).value();
  const auto content = view_array<std::uint8_t>(parts[1]).value();
  const std::string_view bytes(reinterpret_cast<const char*>(content.data()), content.size());
  std::vector<std::string_view> texts;
  texts.reserve(offsets.size());
  for (std::size_t row = 1; row < offsets.size(); ++row)
    texts.push_back(bytes.substr(offsets[row - 1], offsets[row] - offsets[row - 1]));
  return texts;
}

/// Converts (kind, values, mask) from `ConvertedColumn.to_native` or `pack_arrow_texts` in tpgr._columns.
Column to_column(const nb::object& fetched) {
  const auto storage = make_shared_with_gil(CellStorage{fetched});
  const auto kind = nb::cast<std::string>(fetched[0]);
  const nb::object values = fetched[1];
  const nb::object missing = fetched[2];
  Column column{.owner = storage};
  if (!missing.is_none()) column.missing = view_array<bool>(missing).value();
  if (kind == "numbers") {
    view_numbers<std::int64_t, double, std::int32_t, float, std::uint64_t, bool>(values, column);
  } else if (kind == "times") {
    column.cells = Column::Times{view_array<double>(values).value()};
  } else if (kind == "texts" || kind == "packed texts") {
    storage->texts = kind == "texts" ? view_texts(nb::cast<nb::list>(values)) : view_packed_texts(values);
    column.cells = std::span<const std::string_view>(storage->texts);
  } else {
    column.cells = Column::Unreadable{kind};
  }
  return column;
}

Source make_table_source(std::string name, std::vector<std::string> names, std::size_t rows, nb::object fetch,
                         std::pair<std::size_t, std::size_t> matrix) {
  const auto fetch_column = [fetch = make_shared_with_gil(std::move(fetch))](std::size_t column,
                                                                             std::size_t count) {
    Column cells;
    with_gil([&] { cells = to_column((*fetch)(column, count)); });
    return cells;
  };
  return {std::move(name), Frame{std::move(names), rows, fetch_column, matrix.first, matrix.second}};
}

}  // namespace

Source to_source(const std::string& role, nb::handle object) {
  return nb::cast<Source>(nb::module_::import_("tpgr._tables").attr("as_source")(object, role));
}

void read_keyword(const std::string& keyword, nb::handle object, Source& value) {
  value = to_source(keyword, object);
}

void bind_tables(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def(nb::init<>())
      .def_static("files",
                  [](const std::vector<std::filesystem::path>& paths) {
                    return Source::files({paths.begin(), paths.end()});
                  })
      .def_static("table", make_table_source);
}

}  // namespace tpgr::python

#include <fmt/format.h>

#include <limits>

#include "commands.h"
#include "tpgr/cell_writer.h"

namespace tpgr::cli {
namespace {

constexpr std::size_t kAllLevels = std::numeric_limits<std::size_t>::max();
constexpr std::size_t kExampleCount = 3;
constexpr std::uint64_t kMaxLines = 150;

/// Child numbers in a path start at 1.
std::string format_child_path(const std::string& parent, std::size_t child) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : "/", child + 1);
}

std::uint64_t count_lines(const TreeView& view) {
  std::uint64_t lines = 1;
  for (const TreeView& child : view.children) lines += count_lines(child);
  return lines;
}

/// Returns the most levels that fit in kMaxLines, normally at least 1. Level `depth` has the items.
std::size_t choose_level_count(const Model& model) {
  const ModelInfo info = model.info();
  std::size_t levels = 1;
  for (; levels < info.depth; ++levels) {
    const std::uint64_t items = levels + 1 == info.depth ? info.items : 0;
    if (items + count_lines(model.tree(levels + 1, 0)) > kMaxLines) break;
  }
  return info.depth == 1 && info.items > kMaxLines ? 0 : levels;
}

void print_node(const TreeView& view, const std::string& path, std::size_t level, std::size_t levels) {
  const bool lists_items = view.children.empty() && level < levels;
  std::string line = fmt::format("{:{}}{} ({} item{})", "", 2 * level, path.empty() ? "all" : path, view.size,
                                 view.size == 1 ? "" : "s");
  for (std::size_t index = 0; index < view.items.size(); ++index) {
    const std::string name = format_item_name(view.items[index].id, view.items[index].title);
    if (lists_items) {
      line += fmt::format("\n{:{}}{}", "", 2 * level + 2, name);
    } else if (index < kExampleCount && view.children.empty()) {
      line += (index == 0 ? ": " : " | ") + name;
    }
  }
  fmt::print("{}\n", line);
  for (std::size_t child = 0; child < view.children.size(); ++child)
    print_node(view.children[child], format_child_path(path, child), level + 1, levels);
}

void print_json_node(const TreeView& view, const std::string& path) {
  fmt::print(R"({{"path":"{}","size":{},"items":[)", path, view.size);
  for (const char* comma = ""; const TreeView::Item& item : view.items) {
    fmt::print(R"({}{{"item":{}{}}})", std::exchange(comma, ","), json_string(item.id),
               item.title.empty() ? "" : R"(,"title":)" + json_string(item.title));
  }
  fmt::print(R"(],"children":[)");
  for (std::size_t child = 0; child < view.children.size(); ++child) {
    if (child > 0) fmt::print(",");
    print_json_node(view.children[child], format_child_path(path, child));
  }
  fmt::print("]}}");
}

void print_csv_rows(const TreeView& view, const std::string& path, bool with_titles, CellWriter& cells) {
  std::string rows;
  for (const TreeView::Item& item : view.items) {
    cells.add_id(rows, item.id);
    rows += ',' + path;
    if (with_titles) CellWriter::add_title(rows += ',', item.title);
    rows += '\n';
  }
  fmt::print("{}", rows);
  for (std::size_t child = 0; child < view.children.size(); ++child)
    print_csv_rows(view.children[child], format_child_path(path, child), with_titles, cells);
}

}  // namespace

void run_tree(const Arguments& arguments) {
  const TreeOptions& options = arguments.tree_options;
  check_options(options);
  if (options.csv && arguments.json) throw InputError("--csv and --json are two formats; give only one");
  if (options.csv && options.levels > 0) throw InputError("--csv exports the whole tree; drop --levels");
  const Model model = Model::load(arguments.model);
  const ModelInfo info = model.info();
  const auto requested_levels = static_cast<std::size_t>(options.levels);

  if (options.csv) {
    CellWriter cells;
    fmt::print("item,path{}\n", info.has_titles ? ",title" : "");
    print_csv_rows(model.tree(kAllLevels, 0), "", info.has_titles, cells);
    print_notes(cells.notes());
  } else if (arguments.json) {
    print_json_node(model.tree(requested_levels > 0 ? requested_levels : kAllLevels, kExampleCount), "");
    fmt::print("\n");
  } else {
    const std::size_t levels = requested_levels > 0 ? requested_levels : choose_level_count(model);
    print_node(model.tree(levels, kExampleCount), "", 0, levels);
    std::fflush(stdout);
    if (levels < info.depth) fmt::print(stderr, "note: --levels {} shows every item\n", info.depth);
  }
}

}  // namespace tpgr::cli

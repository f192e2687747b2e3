#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "commands.h"
#include "output.h"
#include "tpgr/cell_writer.h"

namespace tpgr::cli {

void run_recommend(const Arguments& arguments) {
  const Model model = Model::load_without_users(arguments.model);
  const bool has_probabilities = arguments.recommend_options.explore > 0;
  const bool has_titles = model.info().has_titles;
  // The header stays buffered until the first list, so an input error leaves stdout empty.
  std::string buffer = arguments.json
                           ? R"({"recommendations":[)"
                           : fmt::format("user,rank,item,score{}{}\n",
                                         has_probabilities ? ",probability" : "", has_titles ? ",title" : "");
  const auto out = std::back_inserter(buffer);
  const char* separator = "";
  CellWriter cells;

  const auto append_json = [&](std::string_view user, std::size_t rank, const Recommendation& entry) {
    fmt::format_to(out, R"({}{{"user":{},"rank":{},"item":{},"score":{})", std::exchange(separator, ","),
                   json_string(user), rank, json_string(entry.item), entry.score);
    if (has_probabilities) fmt::format_to(out, R"(,"probability":{})", entry.probability);
    buffer += has_titles ? R"(,"title":)" + json_string(entry.title) + '}' : "}";
  };
  const auto append_csv = [&](std::string_view user, std::size_t rank, const Recommendation& entry) {
    cells.add_id(buffer, user);
    fmt::format_to(out, ",{},", rank);
    cells.add_id(buffer, entry.item);
    fmt::format_to(out, ",{}", entry.score);
    if (has_probabilities) fmt::format_to(out, ",{}", entry.probability);
    if (has_titles) CellWriter::add_title(buffer += ',', entry.title);
    buffer += '\n';
  };
  const auto print_list = [&](std::string_view user, std::span<const Recommendation> list) {
    for (std::size_t rank = 1; const Recommendation& entry : list)
      arguments.json ? append_json(user, rank++, entry) : append_csv(user, rank++, entry);
    fmt::print("{}", buffer);
    buffer.clear();
  };
  print_notes(model.recommend(arguments.recommend_options, arguments.read_options, print_list));
  fmt::print("{}{}", buffer, arguments.json ? "]}\n" : "");
  print_notes(cells.notes());
}

}  // namespace tpgr::cli

#include "io/tables/block_table.h"

namespace tpgr {
namespace {

std::string_view skip_blank_lines(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of("\r\n")));
}

/// Returns the movie id if the first line is a block header, which a spreadsheet may pad with commas.
std::string_view parse_block_header(std::string_view text) {
  const size_t colon = text.find_first_not_of("0123456789");
  if (colon == std::string_view::npos || text[colon] != ':') return "";
  const size_t after = text.find_first_not_of(" ,", colon + 1);
  return after == std::string_view::npos || text[after] == '\r' || text[after] == '\n' ? text.substr(0, colon)
                                                                                       : "";
}

}  // namespace

bool BlockTable::matches_format(std::string_view text) {
  return !parse_block_header(skip_blank_lines(text)).empty();
}

BlockTable::BlockTable(TextFile file)
    : FileTable(std::move(file)), block_headers_(find_block_headers()), sampler_(*this, 0, end()) {
  separator_ = kCommas;
  std::vector<size_t> widths;
  while (sample_.size() < kSampleRows && sampler_.next()) {
    std::vector<std::string_view>& cells = sample_.emplace_back().cells;
    for (size_t column = 0; column < sampler_.size(); ++column) cells.push_back(sampler_.cell(column));
    widths.push_back(cells.size());
  }
  std::ranges::sort(widths);
  std::vector<std::string_view> names{"user", "movie", "rating", "date"};
  width_ = widths.empty() ? names.size() : widths[widths.size() / 2];
  if (width_ == 3 && is_majority(get_sample(2), is_time)) names[2] = "date";
  if (width_ <= names.size()) header_.assign(names.begin(), names.begin() + width_);
  check_width();
}

std::vector<BlockTable::BlockHeader> BlockTable::find_block_headers() {
  body_ = skip_blank_lines(body_);
  std::vector<BlockHeader> headers;
  for (size_t colon = body_.find(':'); colon < end();
       colon = body_.find(':', body_.find_first_of("\r\n", colon))) {
    const std::string_view line = body_.substr(body_.find_last_of("\r\n", colon) + 1);
    if (const std::string_view movie = parse_block_header(line); !movie.empty())
      headers.push_back({line.data(), movie});
  }
  // `matches_format` found a header there, so this fails only if a mapped file has changed since.
  if (headers.empty() || headers[0].line != body_.data())
    file_.throw_error("the first line does not name a movie");
  headers.push_back({body_.data() + end()});
  return headers;
}

BlockTable::Reader::Reader(const BlockTable& table, size_t begin, size_t limit)
    : body_(table.body_.data()),
      rows_(table.body_.substr(begin), kCommas, limit - begin),
      block_header_(&*std::prev(
          std::ranges::upper_bound(table.block_headers_, body_ + begin, {}, &BlockHeader::line))) {
  table.file_.check_no_fault();
}

bool BlockTable::Reader::next() {
  while (rows_.next()) {
    while (block_header_[1].line <= rows_.row_start()) ++block_header_;
    if (block_header_->line != rows_.row_start()) return true;
  }
  return false;
}

}  // namespace tpgr

#include "io/formats/unsupported_formats.h"

#include <algorithm>
#include <array>

#include "dataset/cells.h"

namespace tpgr {
namespace {

using namespace std::string_view_literals;

constexpr const char* kParquetMessage =
    "Parquet in a pipe, an archive or a compressed file; save it as a plain file, which the tpgr command of "
    "the Python package reads if pyarrow is installed";
constexpr const char* kExcelMessage = "an Excel workbook; save its sheet as CSV in UTF-8";
constexpr const char* kMarkupMessage =
    "an XML or HTML document; convert it to CSV, as with pandas.read_xml or pandas.read_html. If it is a "
    "download, check that the URL is that of the raw file";
constexpr const char* kPickleMessage =
    "a Python pickle; if you trust it, load it in Python and pass the table to tpgr, or save it as CSV";

struct FormatSignature {
  std::array<std::string_view, 4> prefixes;  ///< Alternatives. Unused ones are empty.
  const char* message;
};

constexpr auto kBinarySignatures = std::to_array<FormatSignature>({
    {{"PAR1"}, kParquetMessage},
    {{"ARROW1", "FEA1", "\xFF\xFF\xFF\xFF"},
     "an Arrow or Feather file; convert it to CSV, as with pandas.read_feather(FILE).to_csv(OUTPUT), or with "
     "pyarrow.ipc.open_stream for an Arrow stream"},
    {{"ORC"}, "an ORC file; convert it to CSV, as with pandas.read_orc(FILE).to_csv(OUTPUT)"},
    {{"Obj\x01"}, "an Avro file; convert it to CSV, as with polars.read_avro(FILE).write_csv(OUTPUT)"},
    {{"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"}, kExcelMessage},
    {{"SQLite format 3\0"sv},
     "an SQLite database; export a table as CSV, as with sqlite3 -csv -header FILE 'select * from TABLE'"},
    {{"\x93NUMPY"},
     "a NumPy array; load it with numpy.load and pass it to tpgr in Python, or save it as CSV"},
    {{"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"}, kPickleMessage},
    {{"\x89HDF\r\n\x1A\n"}, "an HDF5 file; load it with pandas.read_hdf or h5py, and save the table as CSV"},
    {{"MATLAB 5.0 MAT-file", "MATLAB 7.3 MAT-file"},
     "a MATLAB file; save the table as CSV, with writematrix in MATLAB or after scipy.io.loadmat in Python"},
    {{"RDX2\n", "RDX3\n", "X\n\0\0\0"sv},
     "an R data file; load it in R with load or readRDS, and save the table with write.csv"},
    {{"7z\xBC\xAF\x27\x1C"}, "a 7z archive; unpack it first, as with 7z x FILE"},
    {{"Rar!\x1A\x07"}, "a RAR archive; unpack it first, as with unrar x FILE"},
});

/// The prefixes are in lower case.
constexpr auto kTextSignatures = std::to_array<FormatSignature>({
    {{"%%matrixmarket "},
     "a Matrix Market file; load it with scipy.io.mmread and pass the matrix to tpgr in Python, or, in the "
     "coordinate form of a general matrix, delete the % lines and the size line below them"},
    {{"<?xml ", "<!doctype ", "<html>\n", "<html lang="}, kMarkupMessage},
    {{"(dp0\n", "(lp0\n", "(dp1\n", "(lp1\n"}, kPickleMessage},
    {{"version https://git-lfs.github.com/spec/"},
     "a Git LFS pointer, not the data; run git lfs pull in its repository, or download the raw file"},
});

const char* match_signature(std::span<const FormatSignature> signatures, std::string_view head) {
  for (const auto& [prefixes, message] : signatures) {
    for (const std::string_view prefix : prefixes) {
      if (!prefix.empty() && head.starts_with(prefix)) return message;
    }
  }
  return nullptr;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

/// Consumes blank lines, comments and one more line of `text`, and returns that line in lower case.
std::string read_statement_line(std::string_view& text,
                                std::initializer_list<std::string_view> comment_prefixes) {
  while (!(text = trim_whitespace(text)).empty()) {
    const size_t block_comment_end = text.starts_with("/*") ? text.find("*/") : 0;
    const std::string_view line = text.substr(0, text.find_first_of("\r\n", block_comment_end));
    text.remove_prefix(line.size());
    if (!starts_with_any(line, comment_prefixes)) return to_lower(trim_whitespace(line));
  }
  return "";
}

bool is_arff(std::string_view head) {
  return starts_with_any(read_statement_line(head, {"%"}), {"@relation ", "@relation\t"}) &&
         starts_with_any(read_statement_line(head, {"%"}), {"@attribute ", "@attribute\t"});
}

/// Requires a leading statement and a later CREATE TABLE or INSERT, since one table row may resemble either.
bool is_sql_dump(std::string_view head) {
  const auto read_line = [&] { return read_statement_line(head, {"--", "/*", "#", "\\"}); };
  std::string line = read_line();
  const bool is_statement =
      starts_with_any(line, {"create ", "drop ", "set ", "use ", "pragma ", "begin", "start ", "lock "})
          ? line.find(';') == line.size() - 1 || line.ends_with('(')
          : line.starts_with("insert into ") && (line.ends_with(" values") || line.ends_with(");"));
  if (!is_statement) return false;
  while (!line.empty() && !starts_with_any(line, {"create table ", "insert into "})) line = read_line();
  return !line.empty();
}

/// Detects XML without a declaration. Requires a single root element, since table cells may be elements too.
bool is_single_element(std::string_view text) {
  if (!text.starts_with('<') || !text.ends_with('>')) return false;
  const std::string end_tag = "</" + std::string(text.substr(1, text.find_first_of("> \t\r\n") - 1)) + '>';
  return text.ends_with(end_tag) && text.find(end_tag) == text.size() - end_tag.size();
}

}  // namespace

const char* identify_binary_format(std::string_view bytes) {
  // A table may start with an id such as ORC or PAR1, but has no NUL byte.
  const char* const message = match_signature(kBinarySignatures, bytes);
  return message != nullptr && bytes.substr(0, kFormatHeadBytes).contains('\0') ? message : nullptr;
}

const char* identify_text_format(std::string_view text) {
  constexpr size_t kMaxPrefixBytes = 64;
  text = trim_whitespace(text);
  const std::string_view head = text.substr(0, kFormatHeadBytes);
  if (const char* const message = match_signature(kTextSignatures, to_lower(head.substr(0, kMaxPrefixBytes))))
    return message;
  if (is_single_element(text)) return kMarkupMessage;
  if (is_arff(head)) {
    return "an ARFF file; replace the lines up to and including @DATA with a comma-separated header of the "
           "@ATTRIBUTE names, or load it in Weka and save it as CSV";
  }
  return is_sql_dump(head) ? "an SQL dump; load it into its database, and export the table as CSV" : nullptr;
}

const char* identify_archive_format(std::span<const std::string> member_names) {
  const auto has_member = [&](std::string_view name) { return std::ranges::contains(member_names, name); };
  if (has_member("xl/workbook.xml") || has_member("xl/workbook.bin")) return kExcelMessage;
  if (has_member("mimetype") && has_member("content.xml"))
    return "an OpenDocument file; save its sheet as CSV in UTF-8";
  const auto is_array = [](const std::string& name) { return name.ends_with(".npy"); };
  if (!member_names.empty() && std::ranges::all_of(member_names, is_array)) {
    return "a NumPy archive; load it with numpy.load or scipy.sparse.load_npz, and pass the data to tpgr in "
           "Python or save it as CSV";
  }
  return nullptr;
}

bool has_parquet_signature(std::string_view bytes) {
  return identify_binary_format(bytes) == kParquetMessage;
}

}  // namespace tpgr

// Every auto-detected format of one log must train to the same model.
#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/random.h"
#include "io/fingerprint.h"
#include "io/read_dataset.h"
#include "support/packing.h"
#include "support/temporary_directory.h"
#include "tpgr/train.h"

namespace tpgr::testing {
namespace {

struct RatingRow {
  size_t user;
  size_t item;
  double rating;
  std::time_t time;
};

/// Sorted by item, as per-movie blocks require. Times are at midnight, so that dates represent them exactly.
std::vector<RatingRow> make_rating_rows() {
  Random random(3);
  std::vector<RatingRow> rows;
  for (size_t item = 1; item <= 24; ++item) {
    for (size_t user = 1; user <= 30; ++user) {
      if (random.uniform_index(3) > 0) continue;
      const std::time_t day = 12'000 + random.uniform_index(2000);
      rows.push_back({user, item, (1 + random.uniform_index(10)) / 2.0, day * 86'400});
    }
  }
  return rows;
}

/// `row` is a format string with the fields u, i, r, comma (r with a decimal comma), t, utc and east (UTC+2).
std::string format_rows(std::span<const RatingRow> rows, std::string_view row) {
  std::string text;
  for (const auto& [user, item, rating, time] : rows) {
    std::string comma = fmt::format("{:.1f}", rating);
    comma[1] = ',';
    text += fmt::format(fmt::runtime(row), fmt::arg("u", user), fmt::arg("i", item), fmt::arg("r", rating),
                        fmt::arg("comma", comma), fmt::arg("t", time), fmt::arg("utc", fmt::gmtime(time)),
                        fmt::arg("east", fmt::gmtime(time + 7200)));
  }
  return text;
}

Members make_movie_files(std::span<const RatingRow> rows) {
  Members files;
  for (const RatingRow& row : rows) {
    if (files.size() < row.item)
      files.emplace_back(fmt::format("mv_{:07}.txt", row.item), fmt::format("{}:\n", row.item));
    files.back().second += format_rows({&row, 1}, "{u},{r},{utc:%F}\n");
  }
  return files;
}

class SameModelTest : public ::testing::Test {
 protected:
  static std::uint64_t compute_data_fingerprint(const Data& data) {
    return compute_dataset_fingerprint(data.dataset());
  }

  std::string train_model_bytes(const Data& data) const {
    train(data, {.seed = 1, .simulator = {.steps = 4}, .rounds = 2, .episodes = 16})
        .model.save(directory / "model");
    return directory.read("model");
  }

  Source write_files(const Members& files) const {
    std::vector<std::string> paths;
    for (const auto& [name, content] : files) paths.push_back(directory.write(name, content));
    return Source::files(paths);
  }

  static Data read_from_pipe(const std::string& bytes) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    const int saved_stdin = dup(STDIN_FILENO);
    dup2(ends[0], STDIN_FILENO);
    const std::jthread writer([&] {
      EXPECT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
      close(ends[1]);
    });
    Data data = Data::read("-");
    dup2(saved_stdin, STDIN_FILENO);
    close(saved_stdin);
    close(ends[0]);
    return data;
  }

  TemporaryDirectory directory;
};

TEST_F(SameModelTest, AllFormatsTrainToIdenticalModels) {
  const std::vector<RatingRow> rows = make_rating_rows();
  const auto make_text = [&](const std::string& prefix, std::string_view row) {
    return prefix + format_rows(rows, row);
  };
  const std::string header = "user,item,rating,time\n";
  const std::string plain = make_text(header, "{u},{i},{r},{t}\n");
  constexpr std::string_view kJsonRow = R"({{"user": {u}, "item": "{i}", "rating": {r}, "time": {t}}})"
                                        "\n";
  const Members movies = make_movie_files(rows);
  std::string combined;
  for (const auto& movie : movies) combined += movie.second;
  std::string array = make_text(
      "[\n", "  {{\n    \"user\": {u},\n    \"item\": {i},\n    \"rating\": {r},\n    \"time\": {t}\n  }},");
  array.back() = ']';

  const std::map<std::string, std::string> texts{
      {"no header", make_text("", "{u},{i},{r},{t}\n")},
      {"semicolons", make_text("user;item;rating;time\n", "{u};{i};{r};{t}\n")},
      {"tabs", make_text("", "{u}\t{i}\t{r}\t{t}\n")},
      {"pipes", make_text("", "{u}|{i}|{r}|{t}\n")},
      {"spaces", make_text("", "{u} {i}  {r} {t}\n")},
      {"double colons", make_text("", "{u}::{i}::{r}::{t}\n")},
      {"quotes", make_text("\"user\",\"item\",\"rating\",\"time\"\n", "\"{u}\",\"{i}\",\"{r}\",\"{t}\"\n")},
      {"decimal commas", make_text("", "{u};{i};{comma};{t}\n")},
      {"quoted decimal commas", make_text(header, "{u},{i},\"{comma}\",{t}\n")},
      {"CRLF", make_text("user,item,rating,time\r\n", "{u},{i},{r},{t}\r\n")},
      {"CR", make_text("user,item,rating,time\r", "{u},{i},{r},{t}\r")},
      {"byte-order mark", "\xEF\xBB\xBF" + plain},
      {"title rows", "Ratings export\nMade on Monday, by the shop\n\n" + plain},
      {"empty rows", make_text(header, "{u},{i},{r},{t}\n\n,,,\n")},
      {"no final newline", plain.substr(0, plain.size() - 1)},
      {"MovieLens names", make_text("timestamp,rating,movieId,userId\n", "{t},{r},{i},{u}\n")},
      {"Book-Crossing names", make_text("ISBN,User-ID,Book-Rating,DATE\n", "{i},{u},{r},{t}\n")},
      {"Goodreads names", make_text("RATING,time,book_id,user_id\n", "{r},{t},{i},{u}\n")},
      {"retail names", make_text("StockCode,Rating,InvoiceDate,CustomerID\n", "{i},{r},{t},{u}\n")},
      {"RecBole",
       make_text("user_id:token\titem_id:token\trating:float\ttimestamp:float\n", "{u}\t{i}\t{r}\t{t}\n")},
      {"milliseconds", make_text(header, "{u},{i},{r},{t}000\n")},
      {"ISO dates", make_text(header, "{u},{i},{r},{utc:%F}\n")},
      {"ISO times", make_text(header, "{u},{i},{r},{utc:%F %T}\n")},
      {"ISO times in UTC", make_text(header, "{u},{i},{r},{utc:%FT%T}Z\n")},
      {"ISO times with a zone", make_text(header, "{u},{i},{r},{east:%FT%T}+02:00\n")},
      {"JSON Lines", make_text("", kJsonRow)},
      {"Amazon reviews",
       make_text("", R"({{"overall": {r}, "reviewText": "a \"b\",\n}}", "helpful": [0, 1], "asin": "{i}", )"
                     R"("style": {{"Size": "S"}}, "reviewerID": "{u}", "unixReviewTime": {t}}})"
                     "\r\n")},
      {"JSON array", array},
      {"Netflix blocks", combined},
      {"gzip", compress(plain, "gzip")},
      {"xz", compress(plain, "xz")},
      {"zstd", compress(plain, "zstd")},
      {"bzip2", compress(plain, "bzip2")},
      {"zip", pack({{"export.csv", plain}})},
      {"tar", pack({{"export.csv", plain}}, "pax", "gzip")},
      {"zip of Netflix files", pack({movies.rbegin(), movies.rend()})}};
  std::map<std::string, Data> datasets;
  for (const auto& [format, text] : texts)
    datasets.emplace(format, Data::read(directory.write(format, text)));
  for (const std::string format : {"tabs", "zstd", "zip", "JSON Lines"})
    datasets.emplace("piped " + format, read_from_pipe(texts.at(format)));
  datasets.emplace("Netflix files", Data::read(write_files(movies)));
  const std::span all(rows);
  datasets.emplace("several files",
                   Data::read(write_files(
                       {{"a", header + format_rows(all.first(50), "{u},{i},{r},{t}\n")},
                        {"b", compress("date;item;stars;user\n" +
                                           format_rows(all.subspan(50, 50), "{utc:%F};{i};{comma};{u}\n"),
                                       "gzip")},
                        {"c", "user,item\n"},
                        {"d", format_rows(all.subspan(100), kJsonRow)}})));

  const Data expected = Data::read(directory.write("plain", plain));
  ASSERT_EQ(expected.summary().rows, rows.size());
  ASSERT_TRUE(expected.summary().has_times);
  for (const auto& [format, data] : datasets)
    EXPECT_EQ(compute_data_fingerprint(data), compute_data_fingerprint(expected)) << format;
  const std::string model = train_model_bytes(expected);
  for (const char* format : {"Amazon reviews", "zip of Netflix files", "piped zstd", "several files"})
    EXPECT_TRUE(train_model_bytes(datasets.at(format)) == model) << format;
}

}  // namespace
}  // namespace tpgr::testing

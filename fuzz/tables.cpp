// An input is a line of settings followed by a file:
//
//   as=history <tab> pack=gzip <tab> header=no <newline> u1,i1,5 ...
//
// `as` selects the reader. `pack` (gzip, zip or tar) wraps the content, since a mutated archive rarely passes
// its checksum. Each member is then a form feed, a name, a newline and its content, and `member` selects one.
// With `pack=files`, a form feed separates two files. Any other setting is a field of ReadOptions.
#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <map>

#include "io/items/item_file.h"
#include "io/items/item_vectors.h"
#include "io/users/user_features.h"
#include "model/model_state.h"
#include "sample_data.h"
#include "target.h"
#include "tpgr/reports.h"

namespace tpgr::fuzz {
namespace {

using Settings = std::map<std::string_view, std::string_view>;

ReadOptions parse_read_options(const Settings& settings) {
  ReadOptions options;
  ReadOptions::for_each_option(options, [&]<class Value>(const Option& option, Value& value) {
    const auto given = settings.find(option.name);
    if (given == settings.end()) return;
    if constexpr (std::is_same_v<Value, bool>) {
      value = true;
    } else {
      value = {std::string(given->second)};
    }
  });
  return options;
}

std::string pack_content(std::string_view format, std::string_view content) {
  const bool has_members = format == "zip" || format == "tar";
  if (format != "gzip" && !has_members) return std::string(content);
  std::string bytes;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                       archive_write_free);
  archive_write_set_format_by_name(writer.get(), format == "gzip"  ? "raw"
                                                 : format == "zip" ? "zip"
                                                                   : "ustar");
  if (format == "gzip") archive_write_add_filter_gzip(writer.get());
  archive_write_set_bytes_per_block(writer.get(), 0);
  const auto append = [](archive*, void* sink, const void* data, size_t size) -> la_ssize_t {
    static_cast<std::string*>(sink)->append(static_cast<const char*>(data), size);
    return size;
  };
  archive_write_open(writer.get(), &bytes, nullptr, append, nullptr);
  const auto add = [&](std::string_view name, std::string_view member) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), std::string(name).c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_entry_set_size(entry.get(), member.size());
    if (archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK)
      archive_write_data(writer.get(), member.data(), member.size());
  };
  if (format == "gzip") add("table", content);
  while (has_members && !content.empty()) {
    std::string_view member = take_until(content, '\f');
    if (const std::string_view name = take_until(member, '\n'); !name.empty()) add(name, member);
  }
  archive_write_close(writer.get());
  return bytes;
}

Source make_source(Settings& settings, std::string_view content) {
  if (settings["pack"] == "files") {
    const std::string_view first = take_until(content, '\f');
    return Source::files({write_file("table", first), write_file("table2", content)});
  }
  const std::string path = write_file("table", pack_content(settings["pack"], content));
  return settings.contains("member") ? fmt::format("{}:{}", path, settings["member"]) : path;
}

class Tables final : public Target {
 public:
  std::vector<std::string> seeds() const override {
    const std::string movies =
        "\fml/ratings.dat\n1::1::5::978300760\n2::1::3::978300761\n2::2::4::978300762\n"
        "\fml/movies.dat\n1::One (1995)::Drama|War\n2::Two (1996)::Comedy\n";
    return {
        "as=log\n" + sample_data::make_ratings_csv(3),
        "as=log\tpack=gzip\n" + sample_data::make_ratings_csv(2),
        "as=log\tpack=zip\n" + movies,
        "as=log\n" + pack_content("zip", movies),
        "as=log\n" + pack_content("gzip", sample_data::make_ratings_csv(1)),
        "as=log\n" + pack_content("gzip", pack_content("gzip", "1,2\n") + pack_content("gzip", "3,4\n")),
        "as=log\n" + pack_content("tar", movies),
        "as=log\ttime-format=%F %R %Z\nuser,item,time\n1,2,2024-1-1 1:00 CET\n1,3,2024-1-1 1:00 Asia/Tokyo",
        "as=log\n\xEF\xBB\xBF# Shop\r\nUser-ID;\"ISBN\";Rating\r\n\"a\"\"b\";\"0\n1\";\"3,5\"\r\nc;2;0",
        "as=log\nuser_id:token\titem_id:token\tplays:float\n1\t2\t300\n1\t3\t1\n2\t2\t12\n1\t2\t-4\n",
        "as=log\theader=no\tskip-bad-rows\tscale=0:10\n1 2  3\n4 5 x\n6 7 8\n",
        "as=log\tcolumns=user=b,item=1,time=c\ttime-format=%d/%m/%Y\na|b|c|d\nx|y|1/2/2024|1,5\n",
        "as=log\tfeedback=counts\nuser,item,date,count\n1,2,2024-01-31T10:00:00+01:00,3\n,3,31 Jan 2024,1\n",
        "as=log\tencoding=latin1\nuser,item\nd\xE9j\xE0,vu\n",
        "as=log\tevents=view=0.1,buy=1\nuser,item,event\n1,2,view\n1,3,buy\n",
        "as=log\n1:\n10,3,2005-09-06\n11,5,2005-05-13\n2:\n10,4,2004-12-26\n",
        R"(as=log
{"reviewerID":"a","asin":"b\u00e9","overall":5.0,"unixReviewTime":1400000000,"style":{"size":[1,null]}}
{"asin":7,"reviewerID":"c","overall":1,"unixReviewTime":1400000001}
)",
        "as=log\tpack=tar\tmember=*.csv\n\fa.csv\n" + sample_data::make_ratings_csv(1) + "\fb.csv\n" +
            sample_data::make_ratings_csv(2),
        "as=log\tpack=zip\n\fmv_1.txt\n1:\n10,3,2005-09-06\n\fmv_2.txt\n2:\n10,4,2004-12-26\n",
        "as=log\tpack=zip\n\fu.data\n1\t2\t3\t881250949\n\fu.item\n2|Caf\xE9|01-Jan-1995||x|0|1\n\fu.user\n1",
        "as=log\tpack=files\nuser,item\n1,2\n\f[{\"item\":3,\"user\":\"1\"},\n {\"user\":2,\"item\":2}]",
        "as=log\tlayout=sequences\nu1 11 12 13\nu2\t12,14\n",
        "as=log\tlayout=baskets\nItem(s),Item 1,Item 2\n2,tea,figs\n1,figs,\n",
        "as=log\tlayout=matrix\nuser,a,b,c\nu,5,,3\nv,,4,1\n",
        "as=log\nuser,item_ids,ratings\nu,\"[1, 2]\",5|1\nv,['a'],3\n",
        R"(as=log
{"user":{"id":1},"events":[{"aid":11,"ts":1710000000,"rating":5},{"aid":12,"ts":1710000001}]}
)",
        "as=log\nsession_id;user_id;item_id;date\n1;NA;7;13/02/2024\n1;4;8;01/02/2024\n",
        "as=history\nitem,My Rating\ni1,5\n",
        "as=vectors\n{\"id\":\"i1\",\"vector\":[0.5,-1]}\n{\"id\":\"i2\",\"vector\":[1e3,NaN]}\n",
        "as=history\n" + sample_data::make_ratings_csv(2),
        "as=items\n" + sample_data::make_items_csv(sample_data::kItemCount - 2, 4),
        "as=items\n{\"id\":\"i1\",\"title\":\"One\",\"tags\":[\"a\",\"b\"]}\n",
        "as=items\titem-columns=id=2,title=4,header=no\tskip-bad-rows\n1,i1,a,One\n2,i2,b,Two\n3,,c,Three\n",
        "as=add\nslug,name,tags,sizes\nhat,Hat,\"a, b\",\"['s', 'm']\"\nhat,,c,\"{l,xl}\"\ni1,One,b;c,[]\n",
        "as=add\ntimestamp,itemid,property,value\n2,i1,color,red\n1,i1,color,blue\n1,i2,title,Two\n",
        "as=users\nuser_id,country,age\nu1,DE,25\nu2,,30\nu1,FR,26\n",
        "as=users\n1::F::1::10::48067\n2::M::56::16::70072\n",
        "as=log\tcontext-columns=device,5\nuser,item,time,device,hour\n1,7,9,phone,3\n1,8,2,tv,4\n2,7,5,,3\n",
        "as=ids\nuser,rank,item,score\nnew,1,i1,0.5\nnew,2,i2,0.25\n",
        "as=ids\nitem_id\ni1\ni2\nunknown\n",
        "as=vectors\n" + sample_data::make_vectors_csv(4),
        "as=vectors\n2 2\ni1 0.5 1e-3\ni2 -1 2\n",
        "as=tree\n" + sample_data::make_paths_csv(),
        "as=decisions\n" + sample_data::make_decisions_csv(),
        R"(as=decisions
session,decision,time,position,item,rating,propensity,waiting,settled,type,request
,,1,,i9,,,,,hide,
s,d1,2,1,i1,5,0.5,0,3,shown,"{""exclude"":[""i3""],""where"":[""genre=g1""],""control"":1}"
s,d1,2,2,i4,2,0.5,0,3,revised,
s,d1,4,,i4,2,,,,feedback,
s,,5,,i7,4,,,,event,
,d2,6,1,i2,,0.1,1,,shown,"{""history"":[{""item"":""i1"",""rating"":5}],""only"":[""i2""],""repeats"":true}"
)"};
  }

  void run(std::string_view input) override {
    Settings settings;
    for (std::string_view line = take_until(input, '\n'); !line.empty();) {
      std::string_view setting = take_until(line, '\t');
      const std::string_view name = take_until(setting, '=');
      settings[name] = setting;
    }
    const ReadOptions options = parse_read_options(settings);
    try_run(
        [&] { read(settings["as"], make_source(settings, input).in_encoding(options.encoding), options); });
  }

 private:
  void read(std::string_view reader, const Source& file, const ReadOptions& options) const {
    if (reader == "history") {
      model_.recommend({.k = 1, .history = file}, options, [](auto, auto) {});
    } else if (reader == "items" || reader == "add") {
      Catalog catalog = model_.state().catalog;
      const ItemFileUse use = reader == "add" ? ItemFileUse::kAdd : ItemFileUse::kDescribe;
      add_item_file(catalog, ItemFile::open(file, use, catalog.ids, options));
      expect(catalog.is_valid() && catalog.ids.is_valid(), "a catalog can be stored");
    } else if (reader == "ids") {
      std::vector<std::string> notes;
      model_.filter(model_.read_filter_rules({.only = file}, options, notes));
    } else if (reader == "users") {
      IdTable users;
      std::vector<std::string> notes;
      const ContextTable table = read_all_user_features(file, options, users, notes);
      expect(table.tuple_indices.size() == users.size(), "each user has attributes");
    } else if (reader == "vectors") {
      const ItemVectors vectors = read_item_vectors(file);
      expect(vectors.values.rows() == vectors.ids.size() && all_finite(vectors.values.values()),
             "each id has a finite vector");
    } else if (reader == "tree") {
      std::vector<std::string> notes;
      expect(read_hierarchy(file, model_.state().catalog.ids, notes).is_valid(), "a tree can be stored");
    } else if (reader == "decisions") {
      as_json(evaluate_on_log(model_, DecisionLog::read(file, model_, {}, options), 0.1));
    } else {
      const Data data = Data::read(file, options);
      const Dataset& read = data.dataset();
      expect(read.interactions.is_valid() && read.scale.is_valid() && read.catalog.ids.is_valid(),
             "a log can be stored");
      expect(read.interactions.row_count() == read.users.size() && has_finite_times(read),
             "rows have users and times");
      expect(read.contexts.keys.empty() ||
                 read.contexts.tuple_indices.size() == read.interactions.entries.size(),
             "each row has a context");
      as_text(data.summary());
      as_json(data.summary());
    }
  }

  static bool has_finite_times(const Dataset& data) {
    return data.times.empty() || (data.times.size() == data.interactions.entries.size() &&
                                  all_satisfy(data.times, [](double time) { return std::isfinite(time); }));
  }

  Model model_ = sample_data::train_model();
};

}  // namespace

std::unique_ptr<Target> tables() {
  return std::make_unique<Tables>();
}

}  // namespace tpgr::fuzz

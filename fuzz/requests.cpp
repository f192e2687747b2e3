// An input is a sequence of requests to a new router, without a socket. Each line has a tab-separated method,
// target, body, Host, Origin, Sec-Fetch-Site and Authorization. In a body, $D and $I expand to the last
// decision id and its first item. There are two pseudo-methods: `KEY` enables the API key, and
// `STORE stream record` appends directly to the store, to simulate corruption. Finally, the store is read as
// a decision log.
#include <simdjson.h>

#include <boost/algorithm/string/replace.hpp>
#include <cstdlib>
#include <map>

#include "decision_log/readers/record_parser.h"
#include "decision_log/reward_attribution.h"
#include "decision_log/sessions.h"
#include "http/router.h"
#include "model/model_state.h"
#include "sample_data.h"
#include "target.h"
#include "tpgr/off_policy.h"

namespace tpgr::fuzz {
namespace {

using namespace server;

/// Calls back synchronously, so that a request is complete when the router returns.
struct MemoryJournal final : Journal {
  void read(const std::string& stream, std::uint64_t from, Callback<StreamSlice> callback) override {
    const std::vector<std::string>& records = streams[stream];
    callback(StreamSlice{0,
                         records.size(),
                         {records.begin() + std::min(from, records.size()), records.end()},
                         streams[std::string(kControlStream)].size()});
  }
  void append(std::vector<AppendRequest> appends, Callback<std::vector<bool>> callback) override {
    std::vector<bool> committed;
    for (const auto& [name, position, records] : appends) {
      std::vector<std::string>& stream = streams[name];
      committed.push_back(position == stream.size());
      if (committed.back()) stream.insert(stream.end(), records.begin(), records.end());
    }
    callback(committed);
  }
  void erase(std::string stream, Callback<bool> callback) override {
    callback(!std::exchange(streams[stream], {}).empty());
  }
  bool is_healthy() const override { return true; }

  std::map<std::string, std::vector<std::string>> streams;
};

/// Returns whether the records could be read.
bool read_as_log(const MemoryJournal& journal, const Model& model) {
  StoredRecords stored;
  RecordParser parser(stored);
  try {
    for (Microseconds time = 0; const auto& [stream, records] : journal.streams) {
      for (size_t position = 0; position < records.size(); ++position)
        parser.add(stream, position, ++time, records[position]);
    }
    parser.flush();
  } catch (const std::runtime_error&) {
    return false;  // In production, this becomes an InputError.
  }
  const RewardAttribution attribution(stored, 3);
  for (size_t index = 0; index < stored.slates.size(); ++index)
    stored.slates[index].finalized_at = attribution.get_finalization_time(index, kMaxTime);
  std::shared_ptr<const DecisionTable> decisions;
  if (!try_run([&] {
        decisions =
            std::make_shared<DecisionTable>(build_decision_table(std::move(stored), model.state().scale, {}));
      }))
    return false;
  try_run([&] { evaluate_on_log(model, DecisionLog(decisions), 0.1); });
  return true;
}

class RequestsTarget final : public Target {
 public:
  std::vector<std::string> seeds() const override {
    const std::string slate_request = "POST\t/v1/recommend\t{\"session\":\"a\",\"k\":7}\n";
    const std::string feedback = "POST\t/v1/feedback\t{\"decision\":\"$D\",\"item\":\"$I\",\"rating\":5}\n";
    const std::string recommend = "POST\t/v1/recommend\t";
    return {
        slate_request + feedback + feedback + slate_request + slate_request + feedback +
            "GET\t/v1/sessions/a\nDELETE\t/v1/sessions/%61\n",
        "POST\t/v1/events\t{\"id\":\"e\",\"session\":\"a\",\"item\":\"i1\",\"rating\":null}\n" +
            slate_request,
        recommend +
            R"({"history":[{"item":"i1","rating":4.5}],"exclude":["i2"],"repeats":true,"explain":true})",
        recommend + R"({"only":["i1","i4","\u00e9"],"where":{"genre":["g1","h0"]}})",
        recommend + R"({"where":["genre=g0|g2"],"k":1e1})",
        recommend + R"({"context":{"country":"DE","age":25.0,"member":true,"\"":null}})",
        slate_request +
            "POST\t/v1/batch\t"
            R"({"calls":[{"feedback":{"id":"f","decision":"$D","item":"$I","rating":4}},)"
            R"({"recommend":{"session":"a"}},)"
            R"({"event":{"id":"e","session":"a","item":"i1","rating":9}},{"recommend":{}}]})",
        "PUT\t/v1/hidden/i3\n" + slate_request + "GET\t/v1/hidden\nDELETE\t/v1/hidden/i3\n",
        "GET\t/v1/model\nPOST\t/v1/model/rollback\nGET\t/v1/promotions\nGET\t/metrics\nGET\t/healthz?x\n",
        "GET\t/\t\t[::1]:80\thttp://[::1]:80\tcross-site\nGET\t/page.js\t\tlocalhost:1\t\tsame-origin\n",
        "KEY\nGET\t/v1/hidden\t\tshop\thttps://shop\tnone\tBearer open-sesame\n",
        "STORE\ts:a\t"
        R"({"type":"decision","time":1,"id":"00000000000000a1","items":["i1","i2"],"probabilities":[0.5,0.1],)"
        R"("exclude":["i3"],"only":["i1","i2"],"where":["genre=g1"],"repeats":true,)"
        R"("context":{"country":"DE"},"control":1})"
        "\nSTORE\ts:a\t"
        R"({"type":"feedback","time":2,"id":"00000000000000a1","item":"i2","rating":5})"
        "\nSTORE\tcontrol\t"
        R"({"type":"hide","time":0,"item":"i9"})"
        "\n" +
            slate_request};
  }

  void run(std::string_view input) override {
    const Dispatch run_inline = [](const std::function<void()>& task) { task(); };
    MemoryJournal journal;
    Metrics metrics;
    AccessControl access_control = without_key_;
    Router router(
        {access_control, models_, deployment_, metrics, journal, run_inline, [] { return size_t{1}; }},
        {.explore = 0.2, .cache_bytes = 20'000}, run_inline);
    requires_key_ = is_store_corrupted_ = false;
    decision_ = item_ = "";
    for (size_t line_count = 0; line_count < kMaxLines && !input.empty(); ++line_count) {
      std::string_view line = take_until(input, '\n');
      const auto take_field = [&] { return take_until(line, '\t'); };
      HttpRequest request{.method = take_field(), .target = take_field()};
      std::string body(take_field());
      if (request.method == "KEY") {
        access_control = with_key_;
        requires_key_ = true;
      } else if (request.method == "STORE") {
        journal.streams[std::string(request.target)].push_back(body);
        is_store_corrupted_ = true;
      } else {
        boost::algorithm::replace_all(body, "$D", decision_);
        boost::algorithm::replace_all(body, "$I", item_);
        send_request(router, {request.method, request.target, take_field(), take_field(), take_field(),
                              take_field(), body});
      }
    }
    expect(read_as_log(journal, models_.get_current()->model) || is_store_corrupted_,
           "the service's own log can be read");
  }

 private:
  static constexpr size_t kMaxLines = 24;

  static std::string save_model() { return write_file("shop.tpgr", sample_data::train_model().to_bytes()); }

  void send_request(Router& router, const HttpRequest& request) {
    size_t response_count = 0;
    router.handle_request(request, [&](const HttpResponse& response) {
      ++response_count;
      expect(response.status < kInternalError || is_store_corrupted_, response.body);
      expect(response.status != kOk || !requires_key_ || !request.target.starts_with("/v1") ||
                 request.authorization.ends_with(" open-sesame"),
             "/v1 routes require the API key");
      if (response.content_type != "application/json") return;
      simdjson::dom::element json;
      expect(parser_.parse(response.body.data(), response.body.size()).get(json) == simdjson::SUCCESS,
             "the response is valid JSON");
      if (std::string_view text; json["decision"].get(text) == simdjson::SUCCESS) decision_ = text;
      if (std::string_view text; json.at_pointer("/items/0/item").get(text) == simdjson::SUCCESS)
        item_ = text;
    });
    expect(response_count == 1, "each request gets exactly one response");
  }

  std::string file_ = save_model();
  ModelHolder models_{file_};
  Deployment deployment_{file_, models_, open_directory_registry("."), {}, [](const std::string&) {}};
  AccessControl without_key_{ServeOptions{}};
  AccessControl with_key_{ServeOptions{.api_key_file = write_file("key", "open-sesame")}};
  simdjson::dom::parser parser_;
  bool requires_key_ = false;
  bool is_store_corrupted_ = false;
  std::string decision_;
  std::string item_;
};

}  // namespace

std::unique_ptr<Target> requests() {
  return std::make_unique<RequestsTarget>();
}

}  // namespace tpgr::fuzz

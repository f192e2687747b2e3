#include "decision_log/readers/record_parser.h"

#include <charconv>
#include <stdexcept>

#include "store/journal.h"

namespace tpgr {

/// One task's part of a batch. The shared id tables are read-only during parsing, so new ids get temporary
/// indices after the shared ones, and `append_to` remaps them.
class RecordParser::Block {
 public:
  void parse(std::string_view json, Microseconds time, const IdTable& shared_items) {
    const auto intern_item = [&](std::string_view item) -> std::uint32_t {
      const std::uint32_t found = shared_items.find(item);
      return found != kNone ? found : shared_items.size() + new_items_.intern(item);
    };
    const RecordView& view = decode_record_view(json);
    StoredRecord record{.time = time,
                        .rating = view.rating.value_or(NAN),
                        .kind = view.kind,
                        .event_time = view.event_time.value_or(view.time.value_or(kNoTime))};
    if (!view.id.empty()) std::from_chars(view.id.data(), view.id.data() + view.id.size(), record.id, 16);
    if (record.is_decision()) {
      record.index = slates_.size();
      slates_.push_back({impressions_.size(), static_cast<std::uint32_t>(view.items.size()),
                         view.request_json.empty() ? kNone : requests_.intern(view.request_json)});
      for (size_t position = 0; position < view.items.size(); ++position) {
        impressions_.push_back({intern_item(view.items[position]), kNoValue,
                                position < view.probabilities.size() ? view.probabilities[position] : NAN});
      }
    } else if (record.kind <= Record::kEvent && view.item) {
      record.index = intern_item(*view.item);
    } else {
      throw std::runtime_error("a session holds a record in an unknown format; upgrade tpgr");
    }
    records_.push_back(record);
  }

  /// `shared_count` is the size that `stored.items` had during parsing.
  void append_to(StoredRecords& stored, size_t shared_count) {
    std::vector<std::uint32_t> items(new_items_.size());
    for (size_t item = 0; item < items.size(); ++item) items[item] = stored.items.intern(new_items_[item]);
    const auto to_shared_index = [&](std::uint32_t item) {
      return item < shared_count ? item : items[item - shared_count];
    };
    for (StoredRecord& record : records_)
      record.index =
          record.is_decision() ? record.index + stored.slates.size() : to_shared_index(record.index);
    for (LoggedImpression& impression : impressions_) impression.item = to_shared_index(impression.item);
    for (StoredSlate& slate : slates_) {
      slate.first_impression += stored.impressions.size();
      if (slate.request != kNone) slate.request = stored.requests.intern(requests_[slate.request]);
    }
    stored.records.append(records_);
    stored.slates.append(slates_);
    stored.impressions.append(impressions_);
  }

 private:
  std::vector<StoredRecord> records_;
  std::vector<StoredSlate> slates_;
  std::vector<LoggedImpression> impressions_;
  IdTable new_items_;
  IdTable requests_;
};

void RecordParser::add(std::string_view stream, std::int64_t position, Microseconds time,
                       std::string_view json) {
  if (stream == kControlStream) return stored_.control.push_back(decode_record(std::string(json)));
  buffer_.push_back({bytes_.size(), static_cast<std::uint32_t>(stream.size()),
                     static_cast<std::uint32_t>(json.size()), time, position == 0});
  bytes_.append(stream).append(json);
}

void RecordParser::intern_stream_names() {
  std::vector<std::string_view> names;
  names.reserve(buffer_.size());
  for (const BufferedRecord& buffered : buffer_)
    names.emplace_back(bytes_.data() + buffered.start, buffered.stream_size);
  std::vector<std::uint32_t> indices(names.size(), kNone);
  size_t next_new = stored_.streams.size();
  stored_.streams.intern_missing(names, indices);
  for (size_t index = 0; index < indices.size(); ++index) {
    if (indices[index] != next_new) continue;
    ++next_new;
    if (!buffer_[index].starts_stream && names[index].starts_with("s:")) ++trimmed_stream_count_;
  }
  stored_.record_streams.append(indices);
}

void RecordParser::flush() {
  constexpr size_t kBlockRecords = 1024;
  if (stored_.records.size() + buffer_.size() >= kNone)
    throw std::runtime_error("it holds more than 4 billion records; reduce the server's " +
                             format_option("retention-days"));
  bytes_.append(kRecordPaddingBytes, ' ');
  std::vector<Block> blocks(ceil_div(buffer_.size(), kBlockRecords));
  parallel_for(blocks.size() + 1, [&](size_t task) {
    if (task == 0) return intern_stream_names();
    Block block;  // Local, to avoid false sharing in `blocks`.
    for (size_t index = (task - 1) * kBlockRecords; index < std::min(buffer_.size(), task * kBlockRecords);
         ++index) {
      const BufferedRecord& buffered = buffer_[index];
      block.parse({bytes_.data() + buffered.start + buffered.stream_size, buffered.json_size}, buffered.time,
                  stored_.items);
    }
    blocks[task - 1] = std::move(block);
  });
  const size_t shared_count = stored_.items.size();
  for (Block& block : blocks) block.append_to(stored_, shared_count);
  bytes_.clear();
  buffer_.clear();
}

}  // namespace tpgr

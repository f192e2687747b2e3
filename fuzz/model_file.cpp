// An input selects a valid file and an operation, then lists edits to the file's sections. The checksum is
// recomputed after the edits. Mutating raw bytes would almost always hit the checksum or the weights.
#include <algorithm>
#include <array>

#include "model/model_state.h"
#include "models/tpgr/action_tree.h"
#include "models/two_stage/sequence_training/sequence_nodes.h"
#include "models/two_stage/sequence_training/sequence_update.h"
#include "models/two_stage/two_stage_policy.h"
#include "sample_data.h"
#include "support/samples.h"
#include "support/sections.h"
#include "target.h"
#include "tpgr/reports.h"

namespace tpgr::fuzz {
namespace {

using testing::Sections;

struct Edit {
  enum Kind : std::uint8_t {
    kWrite,
    kAdd,
    kExtreme,
    kFill,
    kSwap,
    kResize,
    kDrop,
    kCopyFromOtherFile,
    kFrame,
    kKindCount
  };

  std::uint8_t section;
  std::uint8_t kind;
  std::uint16_t position;
  std::uint32_t value;
};

/// Extreme values as indices and as floats: NaN, infinite, maximal, huge, negative and subnormal.
constexpr std::array<std::uint32_t, 12> kExtremes{0,          1,          kNone,      kNone - 1,
                                                  0x7f800000, 0x7f7f7f7f, 0xff7fff7f, 0x71497149,
                                                  0xf149f149, 0x50005000, 0xbf80bf80, 0x00800080};

void edit_words(const Edit& edit, std::string& content) {
  std::vector<std::uint32_t> words(content.size() / 4 + 1);
  std::memcpy(words.data(), content.data(), content.size());
  const size_t count = std::max<size_t>(ceil_div(content.size(), 4), 1);
  std::uint32_t& word = words[edit.position % count];
  const std::uint32_t extreme = kExtremes[edit.value % kExtremes.size()];
  if (edit.kind == Edit::kWrite) word = edit.value;
  if (edit.kind == Edit::kAdd) word += static_cast<std::int8_t>(edit.value);
  if (edit.kind == Edit::kExtreme) word = extreme;
  if (edit.kind == Edit::kSwap) std::swap(word, words[edit.value % count]);
  for (size_t index = edit.position % 2; edit.kind == Edit::kFill && index < count;
       index += 1 + edit.position / 2 % 4)
    words[index] = extreme;
  std::memcpy(content.data(), words.data(), content.size());
}

std::string apply_edits(Sections file, std::span<const Edit> edits, std::span<const Sections> others) {
  std::optional<Edit> frame_edit;
  for (Edit edit : edits) {
    const auto section = std::next(file.contents.begin(), edit.section % file.contents.size());
    auto& [name, content] = *section;
    edit.kind %= Edit::kKindCount;
    if (edit.kind == Edit::kResize) {
      content.resize(edit.value % 2 == 0
                         ? edit.position
                         : std::max<int>(content.size() + static_cast<std::int8_t>(edit.position), 0));
    } else if (edit.kind == Edit::kDrop) {
      if (file.contents.size() > 1) file.contents.erase(section);
    } else if (edit.kind == Edit::kCopyFromOtherFile) {
      // Copies all sections with one prefix, which are consistent with each other.
      const std::string prefix = name.substr(0, name.find('.', edit.position % name.size()));
      for (const auto& [other_name, other] : others[edit.value % others.size()].contents)
        if (other_name.starts_with(prefix)) file.contents[other_name] = other;
    } else if (edit.kind == Edit::kFrame) {
      frame_edit = edit;
    } else {
      edit_words(edit, content);
    }
  }
  std::string bytes = file.to_bytes();
  if (!frame_edit) return bytes;
  // Every section header ends just before a multiple of 64 bytes. The file size is at offset 16.
  const std::uint64_t size = bytes.size() - frame_edit->section;
  std::memcpy(&bytes[(64 * frame_edit->position + 56) % (bytes.size() - 4)], &frame_edit->value, 4);
  std::memcpy(&bytes[16], &size, sizeof size);
  return bytes.substr(0, size);
}

/// Copies each array into its own allocation, so that AddressSanitizer detects out-of-bounds reads.
Model copy_to_heap(const Model& model) {
  auto parts = std::make_shared<ModelState>(model.state());
  if (parts->updatable_policy) {
    parts->set_policy(std::make_shared<TwoStagePolicy>(*parts->updatable_policy));
  } else {
    parts->policy = std::make_shared<PaperPolicy>(dynamic_cast<const PaperPolicy&>(*parts->policy));
  }
  return Model(parts);
}

void run_session(const Model& model, const ListOptions& options) {
  Session session = model.session(1);
  const ModelInfo info = model.info();
  for (const size_t k : {1, 3, 1, 100}) {
    const std::vector<Recommendation> list = session.recommend(k, options);
    for (const Recommendation& entry : list)
      expect(std::isfinite(entry.score) && entry.probability >= 0 && entry.probability <= 1,
             "scores are finite and probabilities are in [0, 1]");
    if (list.empty()) return;
    session.path(list.front().item);
    session.feedback(list.front().item, info.highest_value);
    if (k > 1) session.feedback(list.back().item, {});
    if (k > 1) session.feedback(list[list.size() / 2].item, info.lowest_value);
  }
}

void use_policy(const TreePolicy& policy) {
  const std::vector<float> observation(policy.spaces().observation_size(), 0.5F);
  try_run([&] { policy.probabilities(observation, policy.act(observation)); });
  policy.sample(observation, 1);
}

std::string make_policy_file() {
  Tree tree = testing::make_shuffled_tree(20, 2);
  NodePolicies nodes(tree.node_count(), Mlp(std::array<size_t, 3>{kPad, kPad, tree.stride()}), Random(1));
  return TreePolicy(std::make_shared<ActionTree>(ActionTree{{2, 2}, -1, {4, 0.0F}, {4, 1.0F}, tree, nodes}))
      .to_bytes();
}

/// Returns `model` with every sequence part. Training would keep them only for a much larger log.
Model add_sequence_parts(const Model& model) {
  ItemIndex index = model.state().get_updatable_policy().index;
  EventLog events{testing::make_random_interactions(4, index.tree.item_count(), 0.3F, Random(1))};
  for (size_t entry = 0; entry < events.event_count(); ++entry) events.times.push_back(entry);
  SequenceIndex sequence{.time_scale = 10};
  recount_events(sequence, events, true);
  train_encoder(sequence, events, Random(2), [](const Stage& stage) { return run_inner_stage(stage, {}); });
  index.sequence = sequence.select_rows(index.tree.leaves());
  initialize_sequence_nodes(index);

  RankingStage stage = model.state().get_updatable_policy().ranking_stage;
  stage.components.sequence_parts = "trends,impressions,repeats,transitions,encoder,sequence-tree";
  stage.rankers[kSequencePhase] =
      Ranker(Pipeline(stage.components, {}).get_columns(kSequencePhase).size(), Random(3));
  stage.beam_widths[kSequencePhase] = 2;
  auto state = std::make_shared<ModelState>(model.state());
  state->set_policy(
      std::make_shared<TwoStagePolicy>(std::move(index), std::move(stage), std::span<const Topic>()));
  return Model(state);
}

class ModelFile final : public Target {
 public:
  ModelFile() {
    const Model untrained =
        train(Data::read({}, {.scale = "1:5"},
                         write_file("all.csv", sample_data::make_items_csv(0, sample_data::kItemCount))))
            .model;
    for (const Model& model :
         {update(sample_data::train_model(),
                 {.add = write_file("first.csv", sample_data::make_items_csv(50, 2)),
                  .remove = write_file("last", "i39")})
              .model,
          sample_data::train_model({.preset = "paper", .depth = 3}),
          sample_data::train_model({.simulator = {.kind = "tiring", .topics = 3},
                                    .tree = write_file("paths.csv", sample_data::make_paths_csv())}),
          sample_data::train_model({.forget_rows = true, .tree_split = "kmeans", .vectors = vectors_},
                                   {.feedback = "likes"}),
          sample_data::train_model({.depth = 1}, {.feedback = "counts", .unrated = "2"}),
          sample_data::train_model({}, {.events = "1=-1,2=0,3=0.1,4=0.5,5=1", .columns = "event=rating"}),
          update(untrained, {.log = decisions_}).model, add_sequence_parts(sample_data::train_model())}) {
      files_.emplace_back(model.to_bytes());
      users_files_.push_back(model.users_to_bytes());
    }
    files_.emplace_back(make_policy_file());
  }

  std::vector<std::string> seeds() const override {
    std::vector<std::string> seeds;
    for (size_t index = 0; index < files_.size(); ++index) {
      const auto file = static_cast<char>(index);
      for (char job = 0; job < kJobs; ++job)
        seeds.push_back(std::string{file, job} + std::string(sizeof(Edit), 1));
      for (char job = 0; job < kJobs; ++job) seeds.push_back({file, job});
    }
    return seeds;
  }

  void run(std::string_view input) override {
    if (input.size() < 2) return;
    const auto get_byte = [&](size_t index) { return static_cast<std::uint8_t>(input[index]); };
    const Sections& file = files_[get_byte(0) % files_.size()];
    std::vector<Edit> edits((input.size() - 2) / sizeof(Edit));
    std::copy_n(input.begin() + 2, edits.size() * sizeof(Edit), reinterpret_cast<char*>(edits.data()));
    std::string users_bytes = &file == &files_.back() ? "" : users_files_[&file - files_.data()];
    const bool edits_users = get_byte(1) >= 128 && !users_bytes.empty();
    if (edits_users) users_bytes = apply_edits(Sections(users_bytes), edits, files_);
    const std::string bytes = edits_users ? file.to_bytes() : apply_edits(file, edits, files_);
    const bool usable = try_run([&] {
      &file == &files_.back()
          ? use_policy(TreePolicy::from_bytes(bytes))
          : use_model(copy_to_heap(Model::from_bytes(bytes, users_bytes)), get_byte(1) % kJobs);
    });
    expect(usable || !edits.empty(), "an unedited file is usable");
  }

 private:
  static constexpr char kJobs = 10;

  void use_model(const Model& model, int job) const {
    as_text(model.info());
    as_json(model.info());
    model.tree(3, 2);
    try_run([&] { run_session(model, {.explore = job % 2 * 0.9}); });
    try_run([&] {
      if (job < 2) {
        const Filter filter = model.filter({.exclude = {"i3"}, .where = {"genre=g0|g1"}});
        run_session(model, {.filter = &filter, .repeats = job == 0, .explore = 0.5});
      }
      if (job == 2) as_json(model.evaluate(ratings_, {.users = 2, .k = 3}));
      if (job == 3) as_json(evaluate_on_log(model, DecisionLog::read(decisions_, model), 0.1));
      if (job < 4) return;
      const std::array<UpdateOptions, kJobs - 4> updates{{{.add = few_items_, .remove = ids_},
                                                          {.add = few_items_, .vectors = vectors_},
                                                          {.add = many_items_},
                                                          {.remove = ids_},
                                                          {.data = ratings_, .force = true},
                                                          {.log = decisions_}}};
      run_session(update(model, updates[job - 4]).model, {.explore = 0.5});
    });
  }

  Source ratings_ = write_file("ratings.csv", sample_data::make_ratings_csv(2));
  Source few_items_ = write_file("few.csv", sample_data::make_items_csv(sample_data::kItemCount - 1, 3));
  Source many_items_ = write_file("many.csv", sample_data::make_items_csv(60, 30));
  Source ids_ = write_file("ids", "i0\ni17\n");
  Source vectors_ = write_file("vectors.csv", sample_data::make_vectors_csv(sample_data::kItemCount + 2));
  Source decisions_ = write_file("decisions.csv", sample_data::make_decisions_csv());
  std::vector<Sections> files_;
  std::vector<std::string> users_files_;  // One for each model in `files_`.
};

}  // namespace

std::unique_ptr<Target> model_file() {
  return std::make_unique<ModelFile>();
}

}  // namespace tpgr::fuzz

#include "evaluation/demo_data.h"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "base/random.h"

namespace tpgr {

Dataset make_demo_dataset() {
  static constexpr std::array kGenres{"Blues", "Classical", "Country", "Disco", "Folk",   "Funk",
                                      "Jazz",  "Metal",     "Opera",   "Punk",  "Reggae", "Techno"};
  constexpr size_t kTitlesPerGenre = 40;
  constexpr size_t kUserCount = 4000;
  struct GenrePreference {
    float max_probability;  // Probability of having rated the genre's most popular title.
    int min_rating;
  };
  constexpr std::array<GenrePreference, 3> kPreferences{{{0.9F, 4}, {0.4F, 3}, {0.2F, 1}}};

  Dataset data{.scale = {FeedbackKind::kRatings, 1, 5}};
  for (const char* genre : kGenres) {
    for (size_t title_index = 1; title_index <= kTitlesPerGenre; ++title_index) {
      data.catalog.ids.intern(std::to_string(data.catalog.size() + 1));
      data.catalog.titles.push_back(fmt::format("{} {}", genre, title_index));
    }
  }
  data.interactions.column_count = data.catalog.size();

  Random random(1);
  std::array<size_t, kGenres.size()> genres{};
  std::ranges::iota(genres, 0);
  for (size_t user = 0; user < kUserCount; ++user) {
    random.shuffle(genres);
    std::vector<SparseEntry> row;
    for (size_t rank = 0; rank < kPreferences.size(); ++rank) {
      for (size_t title_index = 0; title_index < kTitlesPerGenre; ++title_index) {
        if (random.uniform() >= kPreferences[rank].max_probability / (1 + 0.03F * title_index)) continue;
        row.push_back({static_cast<ItemId>(genres[rank] * kTitlesPerGenre + title_index),
                       *data.scale.compute_reward(kPreferences[rank].min_rating + random.uniform_index(2))});
      }
    }
    data.users.intern(std::to_string(user + 1));
    data.interactions.add_row(row);
  }
  data.summary = {
      .rows = data.interactions.entries.size(), .users = kUserCount, .items = data.catalog.size()};
  return data;
}

}  // namespace tpgr

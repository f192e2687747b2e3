// Synthetic data of a record shop. Item 100 * g + n is record n of genre g, and each user likes most records
// of one genre.
#pragma once

#include <tpgr/source.h>

#include <array>
#include <random>
#include <string>
#include <vector>

struct Shop {
  Shop() {
    const std::array names{"Blues", "Folk", "Jazz", "Metal"};
    std::mt19937 random(1);
    for (int genre = 0; genre < 4; ++genre) {
      for (int number = 0; number < 20; ++number) {
        ids.push_back(100 * genre + number);
        titles.push_back(names[genre] + (" " + std::to_string(number)));
        genres.emplace_back(names[genre]);
        for (int user = genre; user < 200; user += 4) {
          if (random() % 3 == 0) continue;
          users.push_back(user);
          items.push_back(ids.back());
        }
      }
    }
  }

  // A Source views its columns without copying them, so the shop must outlive it.
  tpgr::Source log() const { return {"log", {{"user", {users}}, {"item", {items}}}}; }
  tpgr::Source catalog() const {
    return {"catalog", {{"id", {ids}}, {"title", {titles}}, {"genre", {genres}}}};
  }

  std::vector<int> users, items, ids;
  std::vector<std::string> titles, genres;
};

#include "sample_data.h"

#include <fmt/core.h>

#include "target.h"

namespace tpgr::fuzz::sample_data {
namespace {

std::string make_csv(std::string header, size_t count, const std::function<std::string(size_t)>& row) {
  for (size_t index = 0; index < count; ++index) header += '\n' + row(index);
  return header + '\n';
}

}  // namespace

std::string make_ratings_csv(size_t users) {
  return make_csv("user,item,rating,time", 5 * users, [](size_t row) {
    return fmt::format("u{},i{},{},{}", row / 5, row * 7 % 41 % kItemCount, 1 + row % 7 % 5,
                       1'700'000'000 + row);
  });
}

std::string make_items_csv(size_t first, size_t count) {
  return make_csv("id,title,genre", count, [&](size_t row) {
    return fmt::format("i{0},\"Title, {0}\",g{1}|h{2}", first + row, row % 3, row % 4);
  });
}

std::string make_vectors_csv(size_t count) {
  return make_csv("id,x,y", count,
                  [](size_t row) { return fmt::format("i{},{}.5,-{}", row, row % 7, row % 3); });
}

std::string make_paths_csv() {
  return make_csv("item,path", kItemCount - 2,
                  [](size_t row) { return fmt::format("i{},a{}/b{}", row, row % 2, row % 3); });
}

std::string make_decisions_csv() {
  return make_csv("session,decision,position,item,propensity,rating", 12, [](size_t row) {
    return fmt::format("s{},d{},{},i{},0.25,{}", row / 4, row / 2, row % 2, row, 1 + row % 5);
  });
}

Model train_model(TrainOptions options, const ReadOptions& reading) {
  options.beam = options.rounds = options.episodes = 2;
  options.simulator.steps = 3;
  const Data data = Data::read(write_file("shop.csv", make_ratings_csv(12)), reading,
                               write_file("shop-items.csv", make_items_csv(0, kItemCount)));
  const Model trained = train(data, options).model;
  return Model::from_bytes(trained.to_bytes(), trained.users_to_bytes());
}

}  // namespace tpgr::fuzz::sample_data

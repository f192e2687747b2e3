// Train a model, save it, and run a session with one user's feedback.
#include <tpgr/tpgr.h>

#include <iostream>

int main() {
  // For your own log, use tpgr::Data::read("ratings.csv"). Omit `rounds` and `episodes` to train fully.
  const tpgr::TrainResult result =
      tpgr::train(tpgr::Data::demo(), {.seed = 1, .rounds = 20, .episodes = 100});
  result.model.save("shop.tpgr");

  tpgr::Session session = tpgr::Model::load("shop.tpgr").session();
  for (int step = 0; step < 15; ++step) {
    const tpgr::Recommendation best = session.recommend(1).front();
    std::optional<double> rating;  // Empty means an impression without feedback.
    if (best.title.starts_with("Jazz")) rating = 5;
    session.feedback(best.item, rating);
    std::cout << best.title << (rating ? ": liked\n" : "\n");
  }
}

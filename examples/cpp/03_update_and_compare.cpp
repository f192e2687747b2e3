// Change a model's catalog without retraining, then compare methods on the same users.
#include <tpgr/tpgr.h>

#include <iostream>

#include "shop.h"

int main() {
  const Shop shop;
  const tpgr::Data data = tpgr::Data::read(shop.log(), {}, shop.catalog());
  const tpgr::Model model = tpgr::train(data, {.rounds = 50, .episodes = 100}).model;

  const std::vector<int> added{220};
  const std::vector<std::string> genres{"Jazz"};
  const std::vector<int> removed{0, 1};
  const tpgr::UpdateResult newer = tpgr::update(
      model,
      {.add = {"new", {{"id", {added}}, {"genre", {genres}}}}, .remove = {"gone", {{"id", {removed}}}}});
  std::cout << "Added " << newer.added << " and removed " << newer.removed << ", which leaves "
            << newer.model.info().items << " items.\n\n";

  const tpgr::Study study = tpgr::compare(
      data,
      {.methods = {"tpgr", "ease", "popularity"}, .alpha = {0}, .effort = 0.1, .simulator = {.steps = 10}});
  std::cout << tpgr::render_text(study);
  tpgr::save_report(study, "The shop", "shop-report.html");
}

// Train from columns in memory, make lists for many users at once, and filter them.
#include <tpgr/tpgr.h>

#include <iostream>

#include "shop.h"

int main() {
  const Shop shop;
  const tpgr::Data data = tpgr::Data::read(shop.log(), {}, shop.catalog());
  const tpgr::Model model = tpgr::train(data, {.rounds = 50, .episodes = 100}).model;

  // The model need not know these users.
  const std::vector<std::string> users{"ann", "ann", "bob", "bob"};
  const std::vector<int> items{201, 202, 301, 302};
  const tpgr::Source history("history", {{"user", {users}}, {"item", {items}}});
  model.recommend({.k = 3, .history = history}, {}, [](std::string_view user, auto list) {
    for (const tpgr::Recommendation& entry : list) std::cout << user << ": " << entry.title << '\n';
  });

  // Prepare a filter once and share it between sessions.
  const tpgr::Filter quiet = model.filter({.exclude = {"100"}, .where = {"genre=Blues|Folk"}});
  for (const tpgr::Recommendation& entry : model.session().recommend(3, {.filter = &quiet}))
    std::cout << "quiet: " << entry.title << '\n';

  // A Request holds a history and filter rules, so the session needs no earlier calls.
  const tpgr::Request request{
      .k = 3, .history = std::vector<tpgr::ItemFeedback>{{"201", 1}}, .filter = {.exclude = {"202"}}};
  for (const tpgr::Recommendation& entry : model.session().recommend(request))
    std::cout << "request: " << entry.title << '\n';
}

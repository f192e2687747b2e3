#pragma once

#include "service/model_holder.h"
#include "store/journal.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::testing {

/// A model of about 1,200 items in a file, and a journal, for tests of long sessions and many hidden items.
class LargeCatalogTest : public ::testing::Test {
 protected:
  static constexpr size_t kGroupSize = 100;
  static constexpr size_t kItemCount = 12 * kGroupSize;

  /// The item's attribute `parity` is "p0" or "p1", by `index`.
  static std::string get_item_id(size_t index) {
    return fmt::format("g{}-{}", index / kGroupSize, index % kGroupSize);
  }

  std::filesystem::path train_model_file(const std::string& preset) const {
    std::string items = "item,title,parity\n";
    for (size_t index = 0; index < kItemCount; ++index)
      items += fmt::format("{},t,p{}\n", get_item_id(index), index % 2);
    TrainOptions options;
    options.preset = preset;
    options.beam = 2;
    options.rounds = options.episodes = 1;
    const Data data = Data::read(directory.write("log.csv", make_planted_log(36, 12, kGroupSize)), {},
                                 directory.write("items.csv", items));
    train(data, options).model.save(directory / preset);
    return directory / preset;
  }

  TemporaryDirectory directory;
  server::ModelHolder models{train_model_file("default")};
  Model model = models.get_current()->model;
  std::unique_ptr<Journal> journal = open_sqlite_journal(directory / "state", std::chrono::hours(1));
};

}  // namespace tpgr::testing

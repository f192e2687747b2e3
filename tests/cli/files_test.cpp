#include "support/command.h"
#include "support/packing.h"

namespace tpgr::testing {
namespace {

using Files = Command;

TEST_F(Files, InputsAreConcatenatedAndNeverOverwritten) {
  get_output("head -n 300 log.csv >a.csv && tail -n +301 log.csv | gzip >b.gz");
  EXPECT_THAT(get_output("tpgr inspect a.csv b.gz"),
              ::testing::HasSubstr(
                  "read as   a.csv: comma-separated, with a header; user=user, item=item, value=rating\n"
                  "          b.gz: gzip, comma-separated, no header; user=1, item=2, value=3\n"));
  train();
  EXPECT_EQ(get_output("tpgr eval model.tpgr a.csv - <b.gz"), get_output("tpgr eval model.tpgr log.csv"));
  directory.write("c.zip", pack({{"x", "u,a,1\n"}}));
  for (const char* line : {"tpgr train a.csv b.gz -o b.gz", "tpgr train a.csv c.zip:x -o c.zip",
                           "tpgr compare a.csv b.gz --report ./b.gz"}) {
    const Result result = run_shell(line);
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, ::testing::HasSubstr("would overwrite this input"));
  }
}

TEST_F(Files, EncodingAppliesToAuxiliaryFiles) {
  directory.write("items", "id,title\ncaf\xE9,Cr\xE8me\n");
  directory.write("tree", "item,path\ncaf\xE9,\xC0\n");
  directory.write("vectors", "id,x\ncaf\xE9,1\ndud,2\n");
  directory.write("ids", "caf\xE9\n");
  train("--encoding latin1 --items items --tree tree");
  EXPECT_THAT(get_output("tpgr recommend model.tpgr --only ids --encoding latin1"),
              ::testing::HasSubstr("Crème"));
  get_output(
      "tpgr update model.tpgr -o new.tpgr --add items --remove ids --vectors vectors --encoding latin1");
  EXPECT_THAT(run_shell("tpgr recommend model.tpgr --exclude ids").err,
              ::testing::HasSubstr("ids:1: not UTF-8"));
}

}  // namespace
}  // namespace tpgr::testing

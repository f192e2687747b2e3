#include "io/formats/text_file.h"
#include "io/log_text.h"
#include "io/read_dataset.h"
#include "support/packing.h"

namespace tpgr::testing {
namespace {

using namespace std::string_literals;

class UnsupportedFormatsTest : public LogTextTest {
 protected:
  void expect_format(const std::string& bytes, const std::string& name,
                     const ReadOptions& options = {}) const {
    const auto path = directory.write("input", bytes);
    EXPECT_THAT([&] { read_dataset(path, options); }, ThrowsInputError(name)) << bytes;
  }

  std::string read_text(const std::string& bytes, const std::string& encoding = "") const {
    return std::string(TextFile(load_file(directory.write("input", bytes), encoding)).text());
  }
};

TEST_F(UnsupportedFormatsTest, NamesBinaryFormatsInAnyEncodingAndCompression) {
  const Members signatures{{"PAR1\x15", "Parquet"},
                           {"ARROW1", "Feather"},
                           {"\xFF\xFF\xFF\xFF", "Arrow"},
                           {"ORC\n", "ORC"},
                           {"Obj\x01", "Avro"},
                           {"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", "Excel"},
                           {"SQLite format 3", "SQLite"},
                           {"\x93NUMPY", "NumPy"},
                           {"\x80\x05\x95", "pickle"},
                           {"\x89HDF\r\n\x1A\n", "HDF5"},
                           {"MATLAB 5.0 MAT-file, Platform: posix", "MATLAB"},
                           {"RDX3\nX\n", "R data"},
                           {"X\n", "R data"},
                           {"7z\xBC\xAF\x27\x1C", "7z"},
                           {"Rar!\x1A\x07", "RAR"}};
  for (const auto& [signature, name] : signatures) {
    const std::string bytes = signature + "\0\0\0\3u,i\n"s;
    expect_format(bytes, name);
    expect_format(bytes, name, {.encoding = "latin1"});
    expect_format(compress(bytes, "gzip"), name);
    expect_format(pack({{"member", bytes}}), name);
  }
}

TEST_F(UnsupportedFormatsTest, NamesZipBasedFormats) {
  expect_format(pack({{"xl/workbook.bin", ""}, {"xl/styles.bin", ""}}), "Excel");
  expect_format(pack({{"mimetype", ""}, {"content.xml", ""}}), "OpenDocument");
  expect_format(pack({{"indices.npy", ""}, {"data.npy", ""}}), "NumPy");
  expect_format(pack({{"log.csv", ""}, {"data.npy", ""}}), "cannot tell which member");
}

TEST_F(UnsupportedFormatsTest, NamesTextFormats) {
  const Members texts{
      {"@RELATION shop\n\n@ATTRIBUTE user STRING\n@DATA\nu1\n", "ARFF"},
      {"% Caf\xE9s\r\n%\r\n\r\n@relation 'a b'\r\n% x\r\n@attribute\tuser string\r\n", "ARFF"},
      {"%%MatrixMarket matrix coordinate real general\n3 3 2\n1 1 5\n2 3 4\n", "Matrix Market"},
      {"\uFEFF<?xml version=\"1.0\"?>\n<rows/>", "XML"},
      {"<rows n=\"1\">\n<row user=\"1\" item=\"2\"/>\n</rows>\n", "XML"},
      {"\n\n<!DOCTYPE html>\n<p>1, 2", "HTML"},
      {"-- Dump\n/*!40101 SET NAMES utf8 */;\nDROP TABLE IF EXISTS r;\nCREATE TABLE r (\n", "SQL dump"},
      {"/*\n Export\n*/\nSET x = 0;\nINSERT INTO r VALUES (1,2);\n", "SQL dump"},
      {"PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE r(u,i);\n", "SQL dump"},
      {"insert into r values\n(1,2),\n(3,4);\n", "SQL dump"},
      {"(dp0\nS'a'\n", "pickle"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"}};
  for (const auto& [text, name] : texts) expect_format(text, name);
}

TEST_F(UnsupportedFormatsTest, AcceptsTablesThatStartLikeAFormat) {
  for (const std::string text :
       {"PAR1,a\nPAR2,b\n", "ORC\nELF\n", "ARROW1,a\n", "X\nY\n", "RDX2\n", "MATLAB 5.0 MAT-file,a\n",
        "@relation a\n@other b\n", "% comment\nu,a\n", "<http://u>\t<http://a>\n", "<b>u</b>,<b>a</b>\n",
        "<unk>\n</s>\n", "<html>,a\n", "create table in sql\ninsert into a list\n",
        "set a;1;\ncreate table b;2;\n", "/* a\nb\n", "version,item\n", "<", ""})
    EXPECT_EQ(read_text(text), text);
  EXPECT_EQ(read_text("ORC\0\n\0"s, "utf-16le"), "\u524FC\n");
  expect_format("ORC,\xE9\n", "not UTF-8 text");
}

}  // namespace
}  // namespace tpgr::testing

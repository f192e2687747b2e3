// libFuzzer's entry points. scripts/fuzz sets TPGR_FUZZ_TARGET and a separate working directory.
#include "target.h"

#include <fmt/core.h>
#include <tbb/global_control.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "tpgr/error.h"

namespace tpgr::fuzz {
namespace {

Target* chosen_target = nullptr;

void start_target() {
  const std::map<std::string_view, std::unique_ptr<Target> (*)()> factories{
      {"tables", tables}, {"model_file", model_file}, {"requests", requests}};
  const char* const name = std::getenv("TPGR_FUZZ_TARGET");
  expect(name != nullptr && factories.contains(name), "TPGR_FUZZ_TARGET is tables, model_file or requests");
  // Coverage must depend only on the input.
  static const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  static const std::unique_ptr<Target> target = factories.at(name)();
  chosen_target = target.get();
  std::filesystem::create_directory("corpus");
  for (size_t index = 0; const std::string& seed : target->seeds())
    write_file(fmt::format("corpus/seed-{}", index++), seed);
}

}  // namespace

bool try_run(const std::function<void()>& work) try {
  work();
  return true;
} catch (const InputError&) {
  return false;
}

void expect(bool condition, std::string_view description) {
  if (condition) return;
  fmt::print(stderr, "Expected: {}\n", description);
  std::abort();
}

std::string_view take_until(std::string_view& text, char delimiter) {
  const std::string_view taken = text.substr(0, text.find(delimiter));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string write_file(const std::string& name, std::string_view content) {
  std::filesystem::remove(name);  // Some file systems sync a file that is overwritten.
  std::ofstream(name, std::ios::binary) << content;
  return name;
}

}  // namespace tpgr::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  tpgr::fuzz::start_target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  tpgr::fuzz::chosen_target->run({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tpgr::fuzz {

/// A failure is a crash, a sanitizer report, a failed `expect`, or any exception that escapes `run`.
class Target {
 public:
  virtual ~Target() = default;
  virtual std::vector<std::string> seeds() const = 0;
  virtual void run(std::string_view input) = 0;
};

/// The targets write their files to the working directory.
std::unique_ptr<Target> tables();
std::unique_ptr<Target> model_file();
std::unique_ptr<Target> requests();

/// Runs `work`. Returns false if it throws InputError.
bool try_run(const std::function<void()>& work);
void expect(bool condition, std::string_view description);

/// Removes and returns the text before the first `delimiter`, or all of `text`.
std::string_view take_until(std::string_view& text, char delimiter);
/// Returns `name`.
std::string write_file(const std::string& name, std::string_view content);

}  // namespace tpgr::fuzz

#include "base/resource_limits.h"

#include <sys/resource.h>
#include <tbb/info.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

namespace tpgr {
namespace {

namespace fs = std::filesystem;

/// Returns the number after the word `label`, or the first word if `label` is empty; nothing for "max".
std::optional<double> read_number(const fs::path& path, std::string_view label = "") {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) continue;
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

bool contains_option(const std::string& comma_separated, const std::string& option) {
  return (',' + comma_separated + ',').contains(',' + option + ',');
}

/// mountinfo writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
fs::path unescape_mount_path(std::string path) {
  for (size_t index = 0; index + 3 < path.size(); ++index) {
    if (path[index] == '\\')
      path.replace(index, 4, 1, std::strtol(path.substr(index + 1, 3).c_str(), nullptr, 8));
  }
  return path;
}

/// Returns the directories of the process's cgroup for `controller` and of its mounted ancestors.
std::vector<fs::path> find_cgroup_directories(const fs::path& root, const std::string& controller) {
  fs::path cgroup;  // Relative to the hierarchy's root, with a leading slash. Empty if there are no cgroups.
  bool is_v1 = false;
  // On a system with both versions, a controller belongs to v2 only if no v1 hierarchy has it.
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; !is_v1 && std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') && std::getline(file, path);) {
    is_v1 = contains_option(controllers, controller);
    if (is_v1 || controllers.empty()) cgroup = path;
  }

  std::vector<fs::path> directories;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (!line.contains(is_v1 ? " - cgroup " : " - cgroup2 ")) continue;
    if (is_v1 && !contains_option(line.substr(line.rfind(' ') + 1), controller)) continue;
    std::string ignored, mounted_cgroup, mount_point;
    std::istringstream(line) >> ignored >> ignored >> ignored >> mounted_cgroup >> mount_point;
    // A container may have only its own subtree mounted.
    const fs::path relative = cgroup.lexically_relative(unescape_mount_path(mounted_cgroup));
    if (relative.empty() || *relative.begin() == "..") continue;
    directories.push_back(root / unescape_mount_path(mount_point).relative_path());
    for (const fs::path& name : relative) {
      if (name != ".") directories.push_back(directories.back() / name);
    }
  }
  return directories;
}

/// Returns the cgroup's limit minus its usage, which excludes the reclaimable page cache.
double read_cgroup_free_memory(const fs::path& directory, double process_bytes) {
  const fs::path statistics = directory / "memory.stat";
  double limit = read_number(directory / "memory.max").value_or(HUGE_VAL);
  const std::optional<double> v1_limit = read_number(directory / "memory.limit_in_bytes");
  // This also covers ancestors that are not mounted.
  if (v1_limit)
    limit = std::min(*v1_limit, read_number(statistics, "hierarchical_memory_limit").value_or(HUGE_VAL));
  if (std::isinf(limit)) return limit;
  const double used_bytes = read_number(statistics, v1_limit ? "total_rss" : "anon").value_or(0) +
                            read_number(statistics, v1_limit ? "total_shmem" : "shmem").value_or(0);
  return limit - std::max(used_bytes, process_bytes);
}

}  // namespace

double read_available_memory(const std::string& root) {
  constexpr double kKiB = 1024;
  const fs::path proc = fs::path(root) / "proc";
  double available = kKiB * read_number(proc / "meminfo", "MemAvailable:").value_or(HUGE_VAL);
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    available =
        std::min(available, limit.rlim_cur - kKiB * read_number(proc / "self/status", "VmSize:").value_or(0));
  const double process_bytes = kKiB * read_number(proc / "self/status", "RssAnon:").value_or(0);
  for (const fs::path& directory : find_cgroup_directories(root, "memory"))
    available = std::min(available, read_cgroup_free_memory(directory, process_bytes));
  return std::max(available, 0.0);
}

double read_cpu_quota(const std::string& root) {
  double quota = HUGE_VAL;
  for (const fs::path& directory : find_cgroup_directories(root, "cpu")) {
    double runtime = 0;
    double period = 0;
    if (!(std::ifstream(directory / "cpu.max") >> runtime >> period)) {
      runtime = read_number(directory / "cpu.cfs_quota_us").value_or(-1);
      period = read_number(directory / "cpu.cfs_period_us").value_or(0);
    }
    if (runtime > 0 && period > 0) quota = std::min(quota, runtime / period);
  }
  return quota;
}

int read_core_count(const std::string& root) {
  return static_cast<int>(
      std::min<double>(tbb::info::default_concurrency(), std::ceil(read_cpu_quota(root))));
}

int get_core_count() {
  static const int core_count = read_core_count();
  return core_count;
}

}  // namespace tpgr

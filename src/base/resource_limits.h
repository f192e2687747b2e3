// The process's resource limits, from its cgroups (v1 or v2) and their visible ancestors. `root` is the
// directory that contains proc/ and sys/.
#pragma once

#include <string>

namespace tpgr {

/// Returns how many more bytes the process can allocate, by the free memory, the cgroup limits and RLIMIT_AS.
/// Infinite if none of them is known.
double read_available_memory(const std::string& root = "/");

/// Returns the lowest CPU quota of the process's cgroups, in cores. Infinite if there is none.
double read_cpu_quota(const std::string& root = "/");

/// Returns the number of cores in the affinity mask, or the CPU quota rounded up if that is lower.
int read_core_count(const std::string& root = "/");

/// Returns `read_core_count()`, cached. Use it for every default that depends on the number of cores.
int get_core_count();

}  // namespace tpgr

#include "base/resource_limits.h"

#include <cmath>

#include "support/temporary_directory.h"

namespace tpgr::testing {
namespace {

/// A mock /proc and /sys tree, in which 1,024,000 bytes are free and the process uses 1,024.
class ResourceLimitsTest : public ::testing::Test {
 protected:
  ResourceLimitsTest() {
    write_file("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 1000 kB\n");
    write_file("proc/self/status", "VmSize: 5 kB\nRssAnon: 1 kB\n");
  }

  void write_file(const std::string& path, std::string_view content) const {
    create_directories((directory / path).parent_path());
    directory.write(path, content);
  }

  void mount_v2(const std::string& cgroup) const {
    write_file("proc/self/cgroup", "0::" + cgroup + "\n");
    write_file("proc/self/mountinfo",
               "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
               "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  /// With an empty v2 hierarchy beside it, as systemd's hybrid mode has.
  void mount_v1(const std::string& cgroup, const std::string& mounted_cgroup) const {
    write_file("proc/self/cgroup",
               "5:cpuset:/\n4:memory:" + cgroup + "\n2:cpu,cpuacct:" + cgroup + "\n0::/\n");
    write_file("proc/self/mountinfo",
               "31 21 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
               "32 21 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
               "33 21 0:29 " +
                   mounted_cgroup +
                   " /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                   "34 21 0:30 " +
                   mounted_cgroup + " /cpu\\040limits rw - cgroup cgroup rw,cpu,cpuacct\n");
  }

  TemporaryDirectory directory;
  const std::string root = directory.path();
};

TEST_F(ResourceLimitsTest, WithoutCgroupsOnlyTheMachineLimits) {
  EXPECT_EQ(read_available_memory(root), 1'024'000);
  EXPECT_EQ(read_cpu_quota(root), HUGE_VAL);
  EXPECT_GE(read_core_count(root), get_core_count());
  EXPECT_GT(read_available_memory(root + "/missing"), 1e9);
}

TEST_F(ResourceLimitsTest, V2InACgroupNamespace) {
  mount_v2("/");
  write_file("sys/fs/cgroup/memory.max", "max\n");
  write_file("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(read_available_memory(root), 1'024'000);
  EXPECT_EQ(read_cpu_quota(root), HUGE_VAL);

  write_file("sys/fs/cgroup/memory.max", "51024\n");
  write_file("sys/fs/cgroup/cpu.max", "20000 100000\n");
  EXPECT_EQ(read_available_memory(root), 50'000);
  EXPECT_EQ(read_core_count(root), 1);
}

TEST_F(ResourceLimitsTest, V2AncestorsLimitAndCountTheUsageOfSiblings) {
  mount_v2("/batch.slice/job:1");
  write_file("sys/fs/cgroup/batch.slice/job:1/memory.max", "80000\n");
  write_file("sys/fs/cgroup/batch.slice/job:1/cpu.max", "400000 100000\n");
  EXPECT_EQ(read_available_memory(root), 80'000 - 1024);
  EXPECT_EQ(read_cpu_quota(root), 4);

  write_file("sys/fs/cgroup/batch.slice/memory.max", "100000\n");
  write_file("sys/fs/cgroup/batch.slice/memory.stat", "anon 60000\nfile 40000\nshmem 5000\n");
  write_file("sys/fs/cgroup/batch.slice/cpu.max", "75000 50000\n");
  EXPECT_EQ(read_available_memory(root), 35'000);
  EXPECT_EQ(read_cpu_quota(root), 1.5);

  write_file("sys/fs/cgroup/batch.slice/memory.stat", "anon 100001\n");
  EXPECT_EQ(read_available_memory(root), 0);
}

TEST_F(ResourceLimitsTest, V1AncestorsLimit) {
  mount_v1("/jobs/one", "/");
  write_file("sys/fs/cgroup/memory/jobs/one/memory.limit_in_bytes", "9223372036854771712\n");
  write_file("cpu limits/jobs/one/cpu.cfs_quota_us", "-1\n");
  write_file("cpu limits/jobs/one/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(read_available_memory(root), 1'024'000);
  EXPECT_EQ(read_cpu_quota(root), HUGE_VAL);

  write_file("sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "70000\n");
  write_file("sys/fs/cgroup/memory/jobs/memory.stat", "rss 0\ntotal_cache 50000\ntotal_rss 20000\n");
  write_file("cpu limits/jobs/cpu.cfs_quota_us", "250000\n");
  write_file("cpu limits/jobs/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(read_available_memory(root), 50'000);
  EXPECT_EQ(read_cpu_quota(root), 2.5);
}

TEST_F(ResourceLimitsTest, V1InAContainerThatMountsOnlyItsSubtree) {
  mount_v1("/docker/abc", "/docker/abc");
  write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "90000\n");
  write_file("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 40000\ntotal_rss 10000\n");
  write_file("cpu limits/cpu.cfs_quota_us", "100000\n");
  write_file("cpu limits/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(read_available_memory(root), 30'000);
  EXPECT_EQ(read_core_count(root), 1);

  mount_v1("/docker/abc", "/docker/other");
  EXPECT_EQ(read_available_memory(root), 1'024'000);
}

}  // namespace
}  // namespace tpgr::testing

#include "base/hardware.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace idem {
namespace {

class Hardware : public testing::Test {
 protected:
  void SetUp() override { put("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   5000 kB\n"); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  const std::string root = testing::TempDir() + "hardware-" + std::to_string(getpid());
};

int allowed_cpus() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  return CPU_COUNT(&allowed);
}

TEST_F(Hardware, MemoryIsTheLeastThatAnyAncestorLeaves) {
  put("/proc/self/cgroup", "0::/pod/box\n");
  put("/sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_EQ(available_memory(root), 5000 * 1024);
  put("/sys/fs/cgroup/pod/memory.max", "1000\n");
  put("/sys/fs/cgroup/pod/memory.current", "900\n");
  put("/sys/fs/cgroup/pod/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(available_memory(root), 400);
  put("/sys/fs/cgroup/pod/memory.current", "2000\n");
  EXPECT_EQ(available_memory(root), 0);
}

TEST_F(Hardware, ReadsVersionOneCgroupsInAContainer) {
  put("/proc/self/cgroup", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  put("/sys/fs/cgroup/memory/memory.usage_in_bytes", "700\n");
  put("/sys/fs/cgroup/memory/memory.stat", "active_file 1\ntotal_active_file 50\n");
  EXPECT_EQ(available_memory(root), 350);
  put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(default_threads(root), allowed_cpus());
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(default_threads(root), 1);
}

TEST_F(Hardware, ThreadsKeepToTheQuota) {
  put("/proc/self/cgroup", "0::/\n");
  put("/sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(default_threads(root), allowed_cpus());
  put("/sys/fs/cgroup/cpu.max", "20000 100000\n");
  EXPECT_EQ(default_threads(root), 1);
}

TEST_F(Hardware, HyperthreadsCountOnce) {
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    put("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        "0-1023\n");
  }
  EXPECT_EQ(default_threads(root), 1);
}

}  // namespace
}  // namespace idem

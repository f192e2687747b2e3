// An LD_PRELOAD library that shifts one process's wall clock and fails its syncs of state.db. The file named
// by TPGR_TEST_FAULTS holds a `Faults`, which the test may change while the process runs.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <string>

namespace {

struct Faults {
  std::int64_t clock_offset_seconds;
  std::int64_t fail_syncs;
};

const volatile Faults* faults = nullptr;

[[gnu::constructor]] void map_faults() {
  const int descriptor = open(std::getenv("TPGR_TEST_FAULTS"), O_RDONLY);
  faults = static_cast<Faults*>(mmap(nullptr, sizeof(Faults), PROT_READ, MAP_SHARED, descriptor, 0));
  close(descriptor);
}

int sync_unless_failing(long system_call, int descriptor) {
  if (faults->fail_syncs != 0 &&
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)).filename() == "state.db") {
    errno = EIO;
    return -1;
  }
  return static_cast<int>(syscall(system_call, descriptor));
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) {
  const long result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME && faults != nullptr) time->tv_sec += faults->clock_offset_seconds;
  return static_cast<int>(result);
}

extern "C" int gettimeofday(timeval* time, void* /*zone*/) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

extern "C" int fsync(int descriptor) {
  return sync_unless_failing(SYS_fsync, descriptor);
}

extern "C" int fdatasync(int descriptor) {
  return sync_unless_failing(SYS_fdatasync, descriptor);
}

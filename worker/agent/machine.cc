#include "worker/agent/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/files.h"

namespace lineal {

int CountCores() {
  cpu_set_t set;
  int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : get_nprocs();
  int64_t quota, period;
  if (std::istringstream(ReadFile("/sys/fs/cgroup/cpu.max").value_or("")) >> quota >> period) {
    cores = std::clamp<int64_t>(quota / period, 1, cores);
  }
  return static_cast<int>(cores);
}

std::vector<std::string> FindGpus() {
  std::string listed;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    listed = visible;
  } else {
    // By UUID, since CUDA may number the devices in another order.
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
    FILE* const output = popen("nvidia-smi --query-gpu=uuid --format=csv,noheader 2>&1", "re");
    if (output == nullptr) return {};
    for (int c; (c = fgetc(output)) != EOF;) listed.push_back(static_cast<char>(c));
    if (pclose(output) != 0) return {};
  }
  std::vector<std::string> gpus;
  for (std::string_view gpu : absl::StrSplit(listed, absl::ByAnyChar(",\n"))) {
    gpu = absl::StripAsciiWhitespace(gpu);
    // As in CUDA, the list ends at the first entry that names no device.
    if (gpu.empty() ||
        !(absl::ascii_isdigit(gpu[0]) || gpu.starts_with("GPU-") || gpu.starts_with("MIG-"))) {
      break;
    }
    gpus.emplace_back(gpu);
  }
  return gpus;
}

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

int64_t AnonymousMemoryBytes(pid_t pid) {
  int64_t size = 0, resident = 0, shared = 0;
  std::istringstream(ReadFile(absl::StrCat("/proc/", pid, "/statm")).value_or("")) >> size >>
      resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace lineal

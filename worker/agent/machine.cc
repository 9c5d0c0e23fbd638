#include "worker/agent/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/files.h"

namespace lineal {
namespace {

std::vector<Gpu> ListGpus() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  FILE* const output = popen("nvidia-smi --query-gpu=uuid,memory.total --format=csv 2>&1", "re");
  if (output == nullptr) return {};
  std::string text;
  for (int c; (c = fgetc(output)) != EOF;) text.push_back(static_cast<char>(c));
  if (pclose(output) != 0) return {};
  std::vector<Gpu> gpus;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string, std::string> cells = absl::StrSplit(line, ',');
    if (!cells.first.starts_with("GPU-")) continue;
    gpus.push_back({cells.first, std::strtod(cells.second.c_str(), nullptr) / 1024});  // From MiB.
  }
  return gpus;
}

}  // namespace

int CountCores() {
  cpu_set_t set;
  int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : get_nprocs();
  int64_t quota, period;
  if (std::istringstream(ReadFile("/sys/fs/cgroup/cpu.max").value_or("")) >> quota >> period) {
    cores = std::clamp<int64_t>(quota / period, 1, cores);
  }
  return static_cast<int>(cores);
}

double CountMemoryGb() {
  double bytes = static_cast<double>(get_phys_pages()) * getpagesize();
  if (double limit; absl::SimpleAtod(ReadFile("/sys/fs/cgroup/memory.max").value_or(""), &limit)) {
    bytes = std::min(bytes, limit);
  }
  return bytes / (1 << 30);
}

std::vector<Gpu> FindGpus() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return ListGpus();
  std::vector<Gpu> gpus;
  for (std::string_view id : absl::StrSplit(visible, ',')) {
    id = absl::StripAsciiWhitespace(id);
    // As in CUDA, the list ends at the first entry that names no device.
    if (id.empty() ||
        !(absl::ascii_isdigit(id[0]) || id.starts_with("GPU-") || id.starts_with("MIG-"))) {
      break;
    }
    gpus.push_back({std::string(id)});
  }
  // CUDA may number the devices in another order, so a number is only sure to have the least.
  for (const Gpu& listed : gpus.empty() ? gpus : ListGpus()) {
    for (Gpu& gpu : gpus) {
      if (!listed.id.starts_with(gpu.id) && !absl::ascii_isdigit(gpu.id[0])) continue;
      if (gpu.memory_gb == 0 || listed.memory_gb < gpu.memory_gb) gpu.memory_gb = listed.memory_gb;
    }
  }
  return gpus;
}

int64_t AnonymousMemoryBytes(pid_t pid) {
  int64_t size = 0, resident = 0, shared = 0;
  std::istringstream(ReadFile(absl::StrCat("/proc/", pid, "/statm")).value_or("")) >> size >>
      resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace lineal

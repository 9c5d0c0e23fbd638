// What this machine has to offer.
#ifndef LINEAL_WORKER_AGENT_MACHINE_H_
#define LINEAL_WORKER_AGENT_MACHINE_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace lineal {

// The cores that this process may use, within its affinity and its cgroup's quota.
int CountCores();

// In GiB, within its cgroup's limit.
double CountMemoryGb();

struct Gpu {
  std::string id;        // An entry for CUDA_VISIBLE_DEVICES.
  double memory_gb = 0;  // 0 if it is unknown.
};

// Where CUDA_VISIBLE_DEVICES is set already, as by Slurm, they are the ones that it names.
std::vector<Gpu> FindGpus();

// A process's resident memory that is not a file's; 0 if it has gone.
int64_t AnonymousMemoryBytes(pid_t pid);

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_MACHINE_H_

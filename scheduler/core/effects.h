#ifndef LINEAL_SCHEDULER_CORE_EFFECTS_H_
#define LINEAL_SCHEDULER_CORE_EFFECTS_H_

#include <map>
#include <string>
#include <vector>

#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// What is to be done once a transaction of the core is committed.
struct Effects {
  // By link, which is the caller's number for a worker's connection.
  std::map<int64_t, worker::v1::Orders> orders;
  // The links to close.
  std::vector<int64_t> cut;
  // Whether the archive has to keep each of these folders from now on.
  std::map<std::string, bool> keep;
  // For the operator.
  std::vector<std::string> log;
  // Something that a client can read has changed.
  bool changed = false;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_EFFECTS_H_

#ifndef LINEAL_WORKER_AGENT_HANDOVER_H_
#define LINEAL_WORKER_AGENT_HANDOVER_H_

#include <array>
#include <string>
#include <vector>

#include "worker/agent/folder_cache.h"

namespace lineal {

// Gives a slot's trials the checkpoints that they start from.
//
// Links share their bytes with the archive, and that they are read-only does not stop root. So root
// gets copies: of large checkpoints only until it has been seen not to write to them.
class Handover {
 public:
  // A trial that `continues` need not load it, so it may treat it differently.
  absl::Status Give(const CachedRef& checkpoint, const fs::path& to, bool continues);

  // For when the trials have finished their segments. A slot whose process has failed is closed.
  void Inspect();

 private:
  struct Copy {
    fs::path path;
    v1::Manifest manifest;
    std::string stamp;
    bool continues;
  };

  std::vector<Copy> copies_;
  std::array<bool, 2> only_reads_ = {};  // By `continues`.
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_HANDOVER_H_

#ifndef LINEAL_WORKER_AGENT_HOST_H_
#define LINEAL_WORKER_AGENT_HOST_H_

#include <optional>
#include <string>

#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// What a worker's core has done for it: by a machine, or by a simulation. No call blocks, or calls
// the core.
class Host {
 public:
  virtual ~Host() = default;

  // A slot trains the attempts of each update once, as soon as the folders that they need are here.
  virtual void OpenSlot(int64_t session, const worker::v1::Job& job,
                        const worker::v1::Slot& slot) = 0;
  virtual void UpdateSlot(const worker::v1::Slot& slot) = 0;
  virtual void CloseSlot(int64_t id) = 0;

  // A folder has one transfer at a time, which ends in WorkerCore::EndTransfer, even if it is
  // cancelled. Without a peer, the source is the archive.
  virtual void Fetch(const std::string& digest, const std::optional<worker::v1::Peer>& source) = 0;
  virtual void Upload(const std::string& digest) = 0;
  virtual void CancelTransfer(const std::string& digest) = 0;

  virtual void Drop(const std::string& digest) = 0;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_HOST_H_

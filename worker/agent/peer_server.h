#ifndef LINEAL_WORKER_AGENT_PEER_SERVER_H_
#define LINEAL_WORKER_AGENT_PEER_SERVER_H_

#include <memory>
#include <string>

#include "lineal/v1/folder.grpc.pb.h"
#include "worker/agent/agent.h"

namespace lineal {

// Serves a worker's folders to the other workers of its scheduler.
class PeerServer final : private v1::FolderService::Service {
 public:
  // `listen` is HOST:PORT, or empty for a free port of the interface that leads to the scheduler.
  // It takes TLS unless both are on loopback. UNAVAILABLE while no interface does.
  static absl::StatusOr<std::unique_ptr<PeerServer>> Start(const std::string& listen,
                                                           const Endpoint& scheduler, Agent& agent);
  ~PeerServer() override;

  // How to reach it. The token is new, and the earlier ones are refused from now on.
  worker::v1::Peer Invite();

 private:
  explicit PeerServer(Agent& agent) : agent_(agent) {}

  grpc::Status GetFolder(grpc::ServerContext* context, const v1::GetFolderRequest* request,
                         grpc::ServerWriter<v1::FolderPart>* writer) override;
  grpc::Status PutFolder(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::PutFolderResponse, v1::FolderPart>* stream) override;
  absl::Status Authorize(const grpc::ServerContext& context);

  Agent& agent_;
  absl::Mutex mutex_;
  worker::v1::Peer peer_ ABSL_GUARDED_BY(mutex_);
  Listener listener_;
};

}  // namespace lineal

#endif  // LINEAL_WORKER_AGENT_PEER_SERVER_H_

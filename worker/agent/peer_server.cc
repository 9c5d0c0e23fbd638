#include "worker/agent/peer_server.h"

#include "common/status.h"
#include "storage/folder_transfer.h"

namespace lineal {

absl::StatusOr<std::unique_ptr<PeerServer>> PeerServer::Start(const std::string& listen,
                                                              const Endpoint& scheduler,
                                                              Agent& agent) {
  LINEAL_ASSIGN_OR_RETURN(const Address remote, Address::Parse(scheduler.address));
  Address address;
  if (!listen.empty()) {
    LINEAL_ASSIGN_OR_RETURN(address, Address::Parse(listen));
  }
  Address advertised = address;
  if (listen.empty() || address.IsWildcard()) {
    LINEAL_ASSIGN_OR_RETURN(advertised.host, LocalHostTowards(remote));
  }
  if (listen.empty()) address = advertised;
  std::optional<Identity> identity;
  if (scheduler.tls || !address.IsLoopback()) {
    LINEAL_ASSIGN_OR_RETURN(identity, GenerateIdentity());
  }
  std::unique_ptr<PeerServer> server(new PeerServer(agent));
  LINEAL_ASSIGN_OR_RETURN(server->listener_,
                          Listen(address, identity, {server.get()}, LocalPort::kNone));
  advertised.port = (identity ? server->listener_.encrypted : server->listener_.plain).port;
  const absl::MutexLock lock(server->mutex_);
  server->peer_.set_address(advertised.Text());
  if (identity) server->peer_.set_certificate(identity->certificates);
  return server;
}

PeerServer::~PeerServer() {
  if (listener_.server != nullptr) listener_.server->Shutdown(std::chrono::system_clock::now());
}

worker::v1::Peer PeerServer::Invite() {
  const absl::MutexLock lock(mutex_);
  peer_.set_token(RandomHex(32));
  return peer_;
}

absl::Status PeerServer::Authorize(const grpc::ServerContext& context) {
  const absl::MutexLock lock(mutex_);
  if (CarriesToken(context, peer_.token())) return absl::OkStatus();
  return absl::UnauthenticatedError("The token is missing, wrong or out of date.");
}

grpc::Status PeerServer::GetFolder(grpc::ServerContext* context,
                                   const v1::GetFolderRequest* request,
                                   grpc::ServerWriter<v1::FolderPart>* writer) {
  return ToGrpc([&]() -> absl::Status {
    LINEAL_RETURN_IF_ERROR(Authorize(*context));
    const CachedRef cached = agent_.cache().Find(request->digest());
    if (cached == nullptr) return absl::NotFoundError("It has no folder " + request->digest());
    absl::Status served = ServeFolder(*cached->folder, *request, *writer);
    if (absl::IsDataLoss(served)) agent_.Discard(cached);
    return served;
  }());
}

grpc::Status PeerServer::PutFolder(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::PutFolderResponse, v1::FolderPart>*) {
  const absl::Status allowed = Authorize(*context);
  return ToGrpc(allowed.ok() ? absl::UnimplementedError("A worker takes no folders.") : allowed);
}

}  // namespace lineal

// Every gRPC option, and the passage between gRPC's status and Abseil's.
#ifndef LINEAL_COMMON_RPC_H_
#define LINEAL_COMMON_RPC_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/home.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server.h"
#include "grpcpp/server_context.h"

namespace lineal {

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

// A channel to a scheduler, with its token.
struct Connection {
  // Refuses an address that is not on loopback, since the token travels unencrypted.
  static absl::StatusOr<Connection> Open(const Endpoint& endpoint);

  // A context for one call.
  std::unique_ptr<grpc::ClientContext> Context(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  std::shared_ptr<grpc::Channel> channel;
  std::string token;
};

// UNAUTHENTICATED unless the call carries `token`.
absl::Status CheckToken(const grpc::ServerContextBase& context, const std::string& token);

struct Listener {
  std::unique_ptr<grpc::Server> server;
  std::string address;  // With the port that was bound.
};

// Serves on HOST:PORT, which must be on loopback, with health and reflection. Port 0 picks one.
absl::StatusOr<Listener> Listen(const std::string& address,
                                const std::vector<grpc::Service*>& services);

}  // namespace lineal

#endif  // LINEAL_COMMON_RPC_H_

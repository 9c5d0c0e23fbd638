// Every gRPC option, and the passage between gRPC's status and Abseil's.
#ifndef LINEAL_COMMON_RPC_H_
#define LINEAL_COMMON_RPC_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/endpoint.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server.h"
#include "grpcpp/server_context.h"

namespace lineal {

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

// A channel to a scheduler, with its token.
struct Connection {
  // Without TLS it refuses an address that is not on loopback.
  static absl::StatusOr<Connection> Open(const Endpoint& endpoint);

  // A context for one call.
  std::unique_ptr<grpc::ClientContext> Context(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  std::shared_ptr<grpc::Channel> channel;
  std::string token;
  bool encrypted = false;
};

// Compares in constant time.
bool CarriesToken(const grpc::ServerContextBase& context, const std::string& token);

// A call that is not can only have come from this machine.
bool IsEncrypted(const grpc::ServerContextBase& context);

struct Address {
  static absl::StatusOr<Address> Parse(const std::string& text);

  bool IsLoopback() const;
  std::string Text() const { return host + ":" + std::to_string(port); }

  std::string host;  // With brackets for IPv6.
  int port = 0;
};

// A server's certificates and key, in PEM.
struct Identity {
  std::string certificates;
  std::string key;
};

struct Listener {
  std::unique_ptr<grpc::Server> server;
  // With the ports that were bound.
  Address plain;
  Address encrypted;
};

// Serves with health and reflection; port 0 picks one. With an identity, `address` gets TLS, and
// this machine's own commands get a port on loopback. Without one, `address` must be on loopback.
absl::StatusOr<Listener> Listen(const Address& address, const std::optional<Identity>& identity,
                                const std::vector<grpc::Service*>& services);

}  // namespace lineal

#endif  // LINEAL_COMMON_RPC_H_

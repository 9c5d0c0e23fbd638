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
#include "common/identity.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server.h"
#include "grpcpp/server_context.h"

namespace lineal {

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

// A channel to a scheduler or a worker, with its token.
struct Connection {
  // Where there is another to turn to, a server that does not answer is given up within seconds.
  enum class Patience { kLong, kShort };

  // Without TLS it refuses an address that is not on loopback.
  static absl::StatusOr<Connection> Open(const Endpoint& endpoint,
                                         Patience patience = Patience::kLong);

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
  // Whether it stands for every interface.
  bool IsWildcard() const { return host == "0.0.0.0" || host == "[::]"; }
  std::string Text() const { return host + ":" + std::to_string(port); }

  std::string host;  // With brackets for IPv6.
  int port = 0;
};

// The address of the interface through which this machine reaches `remote`. Nothing is sent.
absl::StatusOr<std::string> LocalHostTowards(const Address& remote);

struct Listener {
  std::unique_ptr<grpc::Server> server;
  // With the ports that were bound.
  Address plain;
  Address encrypted;
};

// Whether this machine's own commands get a port on loopback beside one with TLS.
enum class LocalPort { kAlso, kNone };

// Serves with health and reflection; port 0 picks one. With an identity, `address` gets TLS.
// Without one, it must be on loopback.
absl::StatusOr<Listener> Listen(const Address& address, const std::optional<Identity>& identity,
                                const std::vector<grpc::Service*>& services,
                                LocalPort local_port = LocalPort::kAlso);

}  // namespace lineal

#endif  // LINEAL_COMMON_RPC_H_

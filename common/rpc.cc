#include "common/rpc.h"

#include <arpa/inet.h>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/server_builder.h"

namespace lineal {
namespace {

constexpr int kMaxMessageBytes = 64 << 20;
// A status travels in metadata, where it may triple in size and 8 KB is the limit.
constexpr size_t kMaxStatusBytes = 2500;

struct Address {
  std::string host;  // A literal, with brackets for IPv6.
  int port = 0;
};

absl::StatusOr<Address> ParseLoopback(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{text.substr(0, colon)};
  if (colon == text.npos || !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > 65535) {
    return Invalid("\"", text, "\" is not an address of the form HOST:PORT");
  }
  if (address.host == "localhost") address.host = "127.0.0.1";
  in_addr ipv4;
  if (address.host == "[::1]" || (inet_pton(AF_INET, address.host.c_str(), &ipv4) == 1 &&
                                  ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET)) {
    return address;
  }
  return Invalid(text, " is not on loopback. Traffic is not encrypted, so the host must be ",
                 "127.0.0.1, localhost or [::1]; reach another machine through an SSH tunnel.");
}

}  // namespace

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          ToUtf8(status.message().substr(0, kMaxStatusBytes))};
}

absl::StatusOr<Connection> Connection::Open(const Endpoint& endpoint) {
  LINEAL_ASSIGN_OR_RETURN(const Address address, ParseLoopback(endpoint.address));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A new channel must not inherit the back-off of one to a scheduler that has since restarted.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const std::string target =
      absl::StrCat(address.host == "[::1]" ? "ipv6:" : "ipv4:", address.host, ":", address.port);
  return Connection{
      grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments),
      endpoint.token};
}

std::unique_ptr<grpc::ClientContext> Connection::Context(absl::Duration timeout) const {
  auto context = std::make_unique<grpc::ClientContext>();
  context->AddMetadata("authorization", "Bearer " + token);
  if (timeout != absl::InfiniteDuration()) {
    context->set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }
  return context;
}

absl::Status CheckToken(const grpc::ServerContextBase& context, const std::string& token) {
  const std::string expected = "Bearer " + token;
  const auto header = context.client_metadata().find("authorization");
  if (header != context.client_metadata().end() && header->second.size() == expected.size()) {
    // In constant time.
    volatile char difference = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      difference = difference | (header->second.data()[i] ^ expected[i]);
    }
    if (difference == 0) return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      "The token is missing or wrong. Send \"authorization: Bearer TOKEN\", with the token from "
      "the file `token` in the scheduler's data folder.");
}

absl::StatusOr<Listener> Listen(const std::string& text,
                                const std::vector<grpc::Service*>& services) {
  LINEAL_ASSIGN_OR_RETURN(Address address, ParseLoopback(text));
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(absl::StrCat(address.host, ":", address.port),
                           grpc::InsecureServerCredentials(), &address.port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  for (grpc::Service* service : services) builder.RegisterService(service);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return Refused("Cannot listen on ", text, ". Is the port in use?");
  return Listener{std::move(server), absl::StrCat(address.host, ":", address.port)};
}

}  // namespace lineal

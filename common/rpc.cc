#include "common/rpc.h"

#include <arpa/inet.h>
#include <malloc.h>
#include <netdb.h>

#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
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

// So that either end notices a network that has gone quiet.
constexpr int kKeepaliveMs = 20'000;
constexpr int kShortKeepaliveMs = 3000;
constexpr int kServerKeepaliveMs = 60'000;

// What a sender may have under way in one call. gRPC would let that grow to hundreds of megabytes
// where the network is faster than the disk. A server has more calls at once, so each gets less.
constexpr int kClientWindowBytes = 8 << 20;
constexpr int kServerWindowBytes = 4 << 20;

std::map<const char*, int> FlowControl(int window_bytes) {
  return {{GRPC_ARG_HTTP2_BDP_PROBE, 0},
          {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window_bytes},
          {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20}};
}

// Otherwise glibc returns the buffers of a transfer to the system, and faults them in again.
void KeepFreedBuffers() {
  [[maybe_unused]] static const bool done =
      mallopt(M_MMAP_THRESHOLD, 2 << 20) + mallopt(M_TRIM_THRESHOLD, 16 << 20) > 0;
}

absl::Status RequireLoopback(const Address& address) {
  if (address.IsLoopback()) return absl::OkStatus();
  return Invalid(address.Text(), " is not on loopback, so it takes a join token: one of the files ",
                 "*.join in the scheduler's data folder. Pass it with --token-file.");
}

}  // namespace

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{text.substr(0, colon)};
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(".-_[]:", c);
  };
  if (colon == text.npos || colon == 0 || !std::ranges::all_of(text, plain) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return Invalid("An address has the form HOST:PORT");  // It may be a token in the wrong place.
  }
  return address;
}

bool Address::IsLoopback() const {
  in_addr ipv4;
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 &&
          ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET);
}

absl::StatusOr<std::string> LocalHostTowards(const Address& remote) {
  const std::string name(absl::StripSuffix(absl::StripPrefix(remote.host, "["), "]"));
  const addrinfo hints = {.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), absl::StrCat(remote.port).c_str(), &hints, &found) != 0) {
    return absl::UnavailableError("Cannot resolve " + remote.host);
  }
  const absl::Cleanup free = [found] { freeaddrinfo(found); };
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const Fd probe(socket(one->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage storage;
    auto* const local = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    char host[NI_MAXHOST];
    if (connect(probe.get(), one->ai_addr, one->ai_addrlen) == 0 &&
        getsockname(probe.get(), local, &size) == 0 &&
        getnameinfo(local, size, host, sizeof host, nullptr, 0, NI_NUMERICHOST) == 0) {
      return one->ai_family == AF_INET6 ? absl::StrCat("[", host, "]") : host;
    }
  }
  return absl::UnavailableError("No route to " + remote.host);
}

absl::Status FromGrpc(const grpc::Status& status) {
  // gRPC takes this for something that waiting may mend.
  if (status.error_code() == grpc::UNAVAILABLE &&
      (absl::StrContains(status.error_message(), "CERTIFICATE_VERIFY_FAILED") ||
       absl::StrContains(status.error_message(), "certificate verify failed") ||
       absl::StrContainsIgnoreCase(status.error_message(), "verification check failed"))) {
    return absl::UnauthenticatedError(absl::StrCat(
        "The scheduler's certificate is not one that the token trusts: ", status.error_message()));
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          ToUtf8(status.message().substr(0, kMaxStatusBytes))};
}

absl::StatusOr<Connection> Connection::Open(const Endpoint& endpoint, Patience patience) {
  LINEAL_ASSIGN_OR_RETURN(const Address address, Address::Parse(endpoint.address));
  KeepFreedBuffers();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  for (const auto& [name, value] : FlowControl(kClientWindowBytes)) arguments.SetInt(name, value);
  // A new channel must not inherit the back-off of one to a scheduler that has since restarted.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  if (endpoint.tls || patience == Patience::kShort) {
    const int wait_ms = patience == Patience::kShort ? kShortKeepaliveMs : kKeepaliveMs;
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, wait_ms);  // The time to connect.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, wait_ms);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, wait_ms);
    arguments.SetInt("grpc.http2.ping_timeout_ms", wait_ms);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  if (!endpoint.tls) {
    LINEAL_RETURN_IF_ERROR(RequireLoopback(address));
    // Without a resolver, which would take longer than the whole command.
    const std::string target =
        absl::StrCat(address.host == "[::1]" ? "ipv6:" : "ipv4:",
                     address.host == "localhost" ? "127.0.0.1" : address.host, ":", address.port);
    return Connection{
        grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments),
        endpoint.token};
  }
  if (endpoint.tls->pinned) arguments.SetSslTargetNameOverride(std::string(kPinnedName));
  const auto credentials = grpc::SslCredentials({.pem_root_certs = endpoint.tls->certificates});
  return Connection{grpc::CreateCustomChannel("dns:///" + address.Text(), credentials, arguments),
                    endpoint.token, true};
}

std::unique_ptr<grpc::ClientContext> Connection::Context(absl::Duration timeout) const {
  auto context = std::make_unique<grpc::ClientContext>();
  context->AddMetadata("authorization", "Bearer " + token);
  if (timeout != absl::InfiniteDuration()) {
    context->set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }
  return context;
}

bool CarriesToken(const grpc::ServerContextBase& context, const std::string& token) {
  const auto header = context.client_metadata().find("authorization");
  return header != context.client_metadata().end() &&
         IsBearerOf({header->second.data(), header->second.size()}, token);
}

bool IsEncrypted(const grpc::ServerContextBase& context) {
  const auto kinds = context.auth_context()->FindPropertyValues("transport_security_type");
  return std::ranges::count(kinds, grpc::string_ref("insecure")) == 0;
}

absl::StatusOr<Listener> Listen(const Address& address, const std::optional<Identity>& identity,
                                const std::vector<grpc::Service*>& services, LocalPort local_port) {
  KeepFreedBuffers();
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Listener listener{.plain = identity ? Address{"localhost"} : address, .encrypted = address};
  LINEAL_RETURN_IF_ERROR(RequireLoopback(listener.plain));
  if (listener.plain.host == "localhost") listener.plain.host = "127.0.0.1";
  if (!identity || local_port == LocalPort::kAlso) {
    builder.AddListeningPort(listener.plain.Text(), grpc::InsecureServerCredentials(),
                             &listener.plain.port);
  }
  if (identity) {
    grpc::SslServerCredentialsOptions tls;
    tls.pem_key_cert_pairs.push_back({identity->key, identity->certificates});
    builder.AddListeningPort(address.Text(), grpc::SslServerCredentials(tls),
                             &listener.encrypted.port);
  }
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kShortKeepaliveMs / 2);
  // So that a transfer from a machine that has vanished ends, and lets go of its files.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kServerKeepaliveMs);
  for (const auto& [name, value] : FlowControl(kServerWindowBytes))
    builder.AddChannelArgument(name, value);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  for (grpc::Service* service : services) builder.RegisterService(service);
  listener.server = builder.BuildAndStart();
  if (listener.server != nullptr) return listener;
  return Refused("Cannot listen on ", address.Text(), ". Is the port in use?");
}

}  // namespace lineal

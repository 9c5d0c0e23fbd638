#include "scheduler/dashboard/http_server.h"

#include <httplib.h>
#include <openssl/x509v3.h>

#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/dashboard/assets.h"

namespace lineal {
namespace {

// An open page finds the next dashboard on this port again.
constexpr int kUsualPort = 7171;
// Each open connection takes a thread.
constexpr size_t kMaxThreads = 64;

constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; font-src data:; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

// The host of HOST or HOST:PORT, without brackets.
std::string HostOf(std::string_view authority) {
  const char end = absl::ConsumePrefix(&authority, "[") ? ']' : ':';
  return absl::AsciiStrToLower(authority.substr(0, authority.find(end)));
}

bool IsLoopback(const std::string& host) {
  return Address{host == "::1" ? "[::1]" : host}.IsLoopback();
}

void Refuse(httplib::Response& response, int code, std::string_view message) {
  response.status = code;
  response.set_content(absl::StrCat("{\"error\":", JsonString(ToUtf8(message)), "}"),
                       "application/json");
}

int HttpCode(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return httplib::BadRequest_400;
  if (absl::IsNotFound(status)) return httplib::NotFound_404;
  if (absl::IsFailedPrecondition(status)) return httplib::Conflict_409;
  if (absl::IsUnavailable(status)) return httplib::ServiceUnavailable_503;
  return httplib::InternalServerError_500;
}

}  // namespace

class HttpServer::Parts {
 public:
  explicit Parts(Options options) : options_(std::move(options)) {}

  ~Parts() {
    if (thread_.joinable()) server_->stop();
  }

  absl::Status Start() {
    LINEAL_RETURN_IF_ERROR(ReadAddress());
    LINEAL_RETURN_IF_ERROR(MakeServer());
    server_->new_task_queue = [] { return new httplib::ThreadPool(1, kMaxThreads); };
    server_->set_tcp_nodelay(true);
    // In place of SO_REUSEPORT, with which two dashboards would share a port.
    server_->set_socket_options(
        [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    server_->set_default_headers({{"Content-Security-Policy", kContentPolicy},
                                  {"X-Content-Type-Options", "nosniff"},
                                  {"Referrer-Policy", "no-referrer"},
                                  {"Cache-Control", "no-store"}});
    server_->set_pre_routing_handler([this](const auto& request, auto& response) {
      Handle(request, response);
      return httplib::Server::HandlerResponse::Handled;
    });
    LINEAL_RETURN_IF_ERROR(Bind());
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return absl::OkStatus();
  }

  std::string Link(const std::string& study) const {
    std::string host = host_ == "0.0.0.0" || host_ == "::" ? HostName() : host_;
    if (host.find(':') != host.npos) host = absl::StrCat("[", host, "]");
    // A browser keeps what follows the "#" to itself, so no proxy logs the token.
    return absl::StrCat(scheme(), host, ":", port_, "/#/", study.empty() ? "" : "study/", study,
                        "?token=", options_.token(Role::kDashboard));
  }

 private:
  std::string_view scheme() const { return certificate_ == nullptr ? "http://" : "https://"; }

  absl::Status ReadAddress() {
    const std::string& text = options_.listen;
    if (text.empty()) return absl::OkStatus();
    const size_t colon = text.rfind(':');
    host_ = HostOf(text);
    if (host_.empty() || colon == text.npos || !absl::SimpleAtoi(text.substr(colon + 1), &port_) ||
        port_ < 0 || port_ > 65535) {
      return Invalid("\"", text, "\" is not an address of the form HOST:PORT");
    }
    if (host_ == "localhost") host_ = "127.0.0.1";
    return absl::OkStatus();
  }

  absl::Status MakeServer() {
    if (options_.certificate.empty()) {
      server_ = std::make_unique<httplib::Server>();
      if (IsLoopback(host_)) return absl::OkStatus();
      return Invalid(options_.listen, " is not on loopback, so the dashboard needs TLS. Give it ",
                     "a certificate and a key (see --help), or use an SSH tunnel.");
    }
    // With a password, OpenSSL does not ask for one on the terminal.
    auto server = std::make_unique<httplib::SSLServer>(options_.certificate.c_str(),
                                                       options_.key.c_str(), nullptr, nullptr, " ");
    if (!server->is_valid()) {
      return Invalid("Cannot use ", options_.certificate, " and ", options_.key,
                     ". They must be a certificate and its unencrypted key, in PEM.");
    }
    certificate_ = SSL_CTX_get0_certificate(static_cast<SSL_CTX*>(server->tls_context()));
    server_ = std::move(server);
    return absl::OkStatus();
  }

  absl::Status Bind() {
    if (port_ != 0 && server_->bind_to_port(host_, port_)) return absl::OkStatus();
    if (port_ == 0 || options_.listen.empty()) {
      server_->stop();  // Forgets that a bind has failed.
      port_ = server_->bind_to_any_port(host_);
      if (port_ > 0) return absl::OkStatus();
    }
    return Refused("The dashboard cannot listen on ", options_.listen, ". Is the port in use?");
  }

  // Another name may be that of a site which has pointed its DNS here. Any port will do, since a
  // tunnel changes it.
  bool IsOwnHost(const std::string& host) const {
    return IsLoopback(host) ||
           (certificate_ != nullptr &&
            (X509_check_ip_asc(certificate_, host.c_str(), 0) == 1 ||
             X509_check_host(certificate_, host.data(), host.size(), 0, nullptr) == 1));
  }

  // Whether the request carries the role's token or the submit token. If not, it is refused.
  bool Admit(const httplib::Request& request, httplib::Response& response, Role role) const {
    const std::string given = request.get_header_value("Authorization");
    if (IsBearerOf(given, options_.token(role)) ||
        IsBearerOf(given, options_.token(Role::kSubmit))) {
      return true;
    }
    response.set_header("WWW-Authenticate", "Bearer");
    Refuse(response, httplib::Unauthorized_401,
           absl::StrCat("The ", RoleName(role), " token is missing or wrong."));
    return false;
  }

  void Reply(const httplib::Request& request, httplib::Response& response, const char* type) const {
    absl::StatusOr<std::string> body = options_.answer(request.path, request.params);
    if (!body.ok()) return Refuse(response, HttpCode(body.status()), body.status().message());
    response.set_content(*std::move(body), type);
  }

  void Handle(const httplib::Request& request, httplib::Response& response) const {
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      return Refuse(response, httplib::MethodNotAllowed_405, "The dashboard only reads.");
    }
    // Probes and scrapers come by a pod's address, which no certificate names. Another site gains
    // nothing by these two: one tells no secret, and no browser holds the other's token.
    if (request.path == kHealthPath) return Reply(request, response, "text/plain");
    if (request.path == kMetricsPath) {
      if (Admit(request, response, Role::kRead)) Reply(request, response, kMetricsType);
      return;
    }
    const std::string authority = request.get_header_value("Host");
    if (!IsOwnHost(HostOf(authority))) {
      return Refuse(response, httplib::Forbidden_403,
                    "The dashboard answers only to localhost and the names in its certificate.");
    }
    if (request.has_header("Origin") &&
        request.get_header_value("Origin") != absl::StrCat(scheme(), authority)) {
      return Refuse(response, httplib::Forbidden_403, "The request comes from another site.");
    }
    for (const Asset& asset : Assets()) {
      if (asset.path != request.path) continue;
      return response.set_content(asset.bytes.data(), asset.bytes.size(), asset.type);
    }
    if (Admit(request, response, Role::kDashboard)) Reply(request, response, "application/json");
  }

  const Options options_;
  std::string host_ = "127.0.0.1";
  int port_ = kUsualPort;
  std::unique_ptr<httplib::Server> server_;
  X509* certificate_ = nullptr;  // The server owns it.
  std::jthread thread_;
};

HttpServer::HttpServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

HttpServer::~HttpServer() = default;

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Options options) {
  auto parts = std::make_unique<Parts>(std::move(options));
  LINEAL_RETURN_IF_ERROR(parts->Start());
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(parts)));
}

std::string HttpServer::Link(const std::string& study) const { return parts_->Link(study); }

}  // namespace lineal

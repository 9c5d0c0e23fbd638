#ifndef LINEAL_SCHEDULER_DASHBOARD_HTTP_SERVER_H_
#define LINEAL_SCHEDULER_DASHBOARD_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/home.h"

namespace lineal {

using QueryString = std::multimap<std::string, std::string>;

inline constexpr std::string_view kMetricsPath = "/metrics";
inline constexpr std::string_view kHealthPath = "/healthz";

// Serves the web app and the health check to anyone, and /api/ and the metrics to those with a
// token, until it is destroyed.
class HttpServer {
 public:
  struct Options {
    // HOST:PORT; empty is the usual port on loopback or, if that is taken, a free one.
    std::string listen;
    // PEM files. With them it serves TLS; without them, only loopback.
    std::string certificate;
    std::string key;
    // Asked at each request; empty if there is none. /api/ takes the dashboard's token, the metrics
    // the read token, and both the submit token. A link gets passed around and lands in logs, so it
    // has the dashboard's, which cannot run code.
    std::function<std::string(Role)> token;
    // From a path to the body of its answer. It is called on several threads.
    std::function<absl::StatusOr<std::string>(const std::string& path, const QueryString&)> answer;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Options options);
  ~HttpServer();

  // The address of a study, or of the list of them, with the dashboard's token.
  std::string Link(const std::string& study) const;

 private:
  class Parts;
  explicit HttpServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_DASHBOARD_HTTP_SERVER_H_

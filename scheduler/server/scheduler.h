#ifndef LINEAL_SCHEDULER_SERVER_SCHEDULER_H_
#define LINEAL_SCHEDULER_SERVER_SCHEDULER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "common/home.h"

namespace lineal {

// Serves a data folder over gRPC until it is destroyed.
class Scheduler {
 public:
  struct Options {
    // Off loopback it takes TLS.
    std::string listen = "127.0.0.1:0";
    // A worker that is silent for this long loses its attempts.
    absl::Duration lease_timeout = absl::Seconds(30);
    // HOST or HOST:PORT, as other machines reach `listen`. Giving it asks for TLS.
    std::string advertise;
    // The operator's PEM files, in place of a generated certificate. Without `authority`, clients
    // check the certificate against their system's.
    fs::path certificate, key, authority;
    // Where the archive goes, if not into the data folder.
    fs::path archive;
    // Told of what an operator would want to know.
    std::function<void(std::string_view)> log = [](std::string_view) {};
  };

  // ALREADY_EXISTS if another scheduler has the folder.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Start(const Home& home, const Options& options);

  // Answers only queries. It takes no lock and leaves no address or token in the folder.
  static absl::StatusOr<std::unique_ptr<Scheduler>> StartReadOnly(const Home& home);

  ~Scheduler();

  // For this machine.
  Endpoint endpoint(Role role) const;

  // What the join tokens name; empty without TLS.
  const std::string& advertised() const;

 private:
  struct Parts;
  explicit Scheduler(const Home& home);
  absl::Status Serve(const Options& options);
  absl::Status WriteJoinTokens(const Options& options, Trust trust);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_SCHEDULER_H_

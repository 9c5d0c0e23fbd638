#ifndef LINEAL_COMMON_HOME_H_
#define LINEAL_COMMON_HOME_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/endpoint.h"
#include "common/files.h"

namespace lineal {

// What a token allows: all that users do, being a worker, only reading, or only the dashboard.
enum class Role { kSubmit, kWorker, kRead, kDashboard };
inline constexpr std::string_view kRoleNames[] = {"submit", "worker", "read", "dashboard"};
// Those that gRPC knows.
inline constexpr Role kRoles[] = {Role::kSubmit, Role::kWorker, Role::kRead};

inline std::string RoleName(Role role) { return std::string(kRoleNames[static_cast<int>(role)]); }

// The data folder of one scheduler.
struct Home {
  // $LINEAL_HOME, or "lineal" in the user's data folder.
  static Home FromEnvironment();

  fs::path database() const { return root / "lineal.db"; }
  fs::path archive() const { return root / "archive"; }
  fs::path work() const { return root / "work"; }
  fs::path lock() const { return root / "lock"; }
  fs::path address() const { return root / "address"; }
  fs::path identity() const { return root / "identity.pem"; }
  fs::path token(Role role) const {
    return root / (role == Role::kSubmit ? "token" : RoleName(role) + "-token");
  }
  // For other machines. A scheduler that serves TLS writes it.
  fs::path join_token(Role role) const { return root / (RoleName(role) + ".join"); }

  absl::StatusOr<std::string> ReadToken(Role role) const;
  // Makes one if there is none. It outlasts a restart, so that clients need not be told again.
  absl::StatusOr<std::string> KeepToken(Role role) const;
  // From now on the old token is refused.
  absl::Status RotateToken(Role role) const;

  // The scheduler that `address` or a join token names, or else the one that runs in this folder:
  // UNAVAILABLE if none does. A token is in the file $LINEAL_TOKEN_FILE or in $LINEAL_TOKEN.
  absl::StatusOr<Endpoint> FindScheduler(const std::string& address, Role role) const;

  fs::path root;
};

std::string HostName();

// The value of an environment variable; empty if it is not set.
std::string GetEnv(const char* name);

// With the user's home in place of a leading "~/", as a shell would read it.
std::string ExpandHome(const std::string& path);

}  // namespace lineal

#endif  // LINEAL_COMMON_HOME_H_

#ifndef LINEAL_COMMON_HOME_H_
#define LINEAL_COMMON_HOME_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace lineal {

// Where a scheduler listens, and the token that it wants.
struct Endpoint {
  std::string address;
  std::string token;
};

// The data folder of one scheduler.
struct Home {
  // $LINEAL_HOME, or "lineal" in the user's data folder.
  static Home FromEnvironment();

  fs::path database() const { return root / "lineal.db"; }
  fs::path archive() const { return root / "archive"; }
  fs::path work() const { return root / "work"; }
  fs::path lock() const { return root / "lock"; }
  fs::path address() const { return root / "address"; }
  fs::path token() const { return root / "token"; }

  // The scheduler at `address`, or, if that is empty, the one that runs in this folder.
  // UNAVAILABLE if none does. $LINEAL_TOKEN overrides the folder's token.
  absl::StatusOr<Endpoint> FindScheduler(const std::string& address) const;

  fs::path root;
};

// The value of an environment variable; empty if it is not set.
std::string GetEnv(const char* name);

}  // namespace lineal

#endif  // LINEAL_COMMON_HOME_H_

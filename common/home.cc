#include "common/home.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "common/status.h"

namespace lineal {
namespace {

absl::StatusOr<std::string> ReadWord(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Home Home::FromEnvironment() {
  fs::path root = GetEnv("LINEAL_HOME");
  if (root.empty()) {
    const fs::path data = GetEnv("XDG_DATA_HOME");
    root = (data.empty() ? fs::path(GetEnv("HOME")) / ".local/share" : data) / "lineal";
  }
  root = fs::absolute(root).lexically_normal();
  return {root.has_filename() ? root : root.parent_path()};
}

absl::StatusOr<Endpoint> Home::FindScheduler(const std::string& given_address) const {
  Endpoint endpoint{given_address, GetEnv("LINEAL_TOKEN")};
  if (given_address.empty()) {
    // A killed scheduler leaves its address behind, and the token must not go to whoever has that
    // port now.
    const absl::StatusOr<std::string> found = ReadWord(address());
    if (!found.ok() || !IsLocked(lock())) {
      return absl::UnavailableError(absl::StrCat("No scheduler is running in ", root.native()));
    }
    endpoint.address = *found;
  }
  if (endpoint.token.empty()) {
    LINEAL_ASSIGN_OR_RETURN(endpoint.token, ReadWord(token()));
  }
  return endpoint;
}

}  // namespace lineal

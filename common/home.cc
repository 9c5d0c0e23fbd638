#include "common/home.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "common/status.h"

namespace lineal {
namespace {

constexpr size_t kTokenBytes = 32;

absl::StatusOr<std::string> ReadWord(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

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

absl::StatusOr<std::string> Home::ReadToken(Role role) const {
  LINEAL_ASSIGN_OR_RETURN(std::string secret, ReadWord(token(role)));
  if (secret.size() < kTokenBytes)
    return Invalid(token(role).native(), " is too short for a token");
  return secret;
}

absl::StatusOr<std::string> Home::KeepToken(Role role) const {
  if (!ReadToken(role).ok()) {
    LINEAL_RETURN_IF_ERROR(MakePrivateFolder(root));
    LINEAL_RETURN_IF_ERROR(RotateToken(role));
  }
  return ReadToken(role);
}

absl::Status Home::RotateToken(Role role) const {
  const std::string secret = RandomHex(kTokenBytes);
  LINEAL_RETURN_IF_ERROR(WritePrivateFile(token(role), secret));
  absl::StatusOr<Endpoint> join = Endpoint::FromJoinToken(ReadWord(join_token(role)).value_or(""));
  if (!join.ok()) return absl::OkStatus();
  join->token = secret;
  return WritePrivateFile(join_token(role), join->JoinToken());
}

absl::StatusOr<Endpoint> Home::FindScheduler(const std::string& given_address, Role role) const {
  std::string given(absl::StripAsciiWhitespace(GetEnv("LINEAL_TOKEN")));
  if (const std::string file = GetEnv("LINEAL_TOKEN_FILE"); !file.empty()) {
    LINEAL_ASSIGN_OR_RETURN(given, ReadWord(file));
    if (given.empty()) return Invalid(file, " holds no token");
  }
  Endpoint endpoint{given_address, given};
  if (given.find('@') != given.npos) {
    LINEAL_ASSIGN_OR_RETURN(endpoint, Endpoint::FromJoinToken(given));
    if (!given_address.empty()) endpoint.address = given_address;
  }
  if (endpoint.address.empty()) {
    // A killed scheduler leaves its address behind, and the token must not go to whoever has that
    // port now.
    const absl::StatusOr<std::string> found = ReadWord(address());
    if (!found.ok() || !IsLocked(lock())) {
      return absl::UnavailableError(absl::StrCat("No scheduler is running in ", root.native()));
    }
    endpoint.address = *found;
  }
  if (endpoint.token.empty()) {
    LINEAL_ASSIGN_OR_RETURN(endpoint.token, ReadToken(role));
  }
  return endpoint;
}

std::string ExpandHome(const std::string& path) {
  return path.starts_with("~/") ? GetEnv("HOME") + path.substr(1) : path;
}

}  // namespace lineal

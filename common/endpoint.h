#ifndef LINEAL_COMMON_ENDPOINT_H_
#define LINEAL_COMMON_ENDPOINT_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lineal {

// The name in a generated certificate. It is pinned, so it holds at any address.
inline constexpr std::string_view kPinnedName = "lineal";

// Whom a client takes for the scheduler.
struct Trust {
  // In PEM. With none, the system's authorities.
  std::string certificates;
  // They are the scheduler's own, and not an authority's that vouches for its host name.
  bool pinned = false;
};

// Where a scheduler listens, and the token that it wants.
struct Endpoint {
  // "SECRET@HOST:PORT", and then "#pin=" or "#ca=" with the trusted certificates in base64url.
  // Errors never quote the text.
  static absl::StatusOr<Endpoint> FromJoinToken(std::string_view text);
  std::string JoinToken() const;

  std::string address;
  std::string token;
  // Without it, traffic is not encrypted, and stays on loopback.
  std::optional<Trust> tls;
};

// Whether the value of an Authorization header is "Bearer TOKEN", compared in constant time.
// Nothing matches an empty token.
bool IsBearerOf(std::string_view authorization, std::string_view token);

}  // namespace lineal

#endif  // LINEAL_COMMON_ENDPOINT_H_

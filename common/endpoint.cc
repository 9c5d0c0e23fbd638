#include "common/endpoint.h"

#include <openssl/crypto.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace lineal {

absl::StatusOr<Endpoint> Endpoint::FromJoinToken(std::string_view text) {
  using Halves = std::pair<std::string_view, std::string_view>;
  auto [front, encoded] = Halves(absl::StrSplit(text, absl::MaxSplits('#', 1)));
  const auto [secret, address] = Halves(absl::StrSplit(front, absl::MaxSplits('@', 1)));
  Trust trust{.pinned = absl::ConsumePrefix(&encoded, "pin=")};
  const bool names_some = trust.pinned || absl::ConsumePrefix(&encoded, "ca=");
  if (!absl::WebSafeBase64Unescape(encoded, &trust.certificates) || address.empty() ||
      (text.find('#') != text.npos &&
       !(names_some &&
         absl::StripTrailingAsciiWhitespace(trust.certificates).ends_with("-----")))) {
    return Invalid("The join token is damaged or cut short. Copy the whole file.");
  }
  return Endpoint{std::string(address), std::string(secret), std::move(trust)};
}

std::string Endpoint::JoinToken() const {
  const char* kind = tls->certificates.empty() ? "" : tls->pinned ? "#pin=" : "#ca=";
  return absl::StrCat(token, "@", address, kind, absl::WebSafeBase64Escape(tls->certificates));
}

bool IsBearerOf(std::string_view authorization, std::string_view token) {
  return absl::ConsumePrefix(&authorization, "Bearer ") && !token.empty() &&
         authorization.size() == token.size() &&
         CRYPTO_memcmp(authorization.data(), token.data(), token.size()) == 0;
}

}  // namespace lineal

#include "scheduler/server/services.h"

#include "absl/strings/str_cat.h"
#include "common/rpc.h"

namespace lineal {

absl::Status Backend::Authorize(const grpc::ServerContextBase& context,
                                std::initializer_list<Role> roles) const {
  const auto has = [&](Role role) {
    const absl::StatusOr<std::string> token =
        only_token.empty() ? home.ReadToken(role) : only_token;
    return token.ok() && CarriesToken(context, *token);
  };
  if (std::ranges::any_of(roles, has)) return absl::OkStatus();
  if (const Role* other = std::ranges::find_if(kRoles, has); other != std::end(kRoles)) {
    return absl::PermissionDeniedError(absl::StrCat("This takes the ", RoleName(*roles.begin()),
                                                    " token, not the ", RoleName(*other),
                                                    " token."));
  }
  return absl::UnauthenticatedError(
      "The token is missing, wrong or rotated. Send \"authorization: Bearer TOKEN\", with a token "
      "from the scheduler's data folder.");
}

}  // namespace lineal

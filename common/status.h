#ifndef LINEAL_COMMON_STATUS_H_
#define LINEAL_COMMON_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define LINEAL_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status lineal_status = (expression); !lineal_status.ok()) { \
      return lineal_status;                                               \
    }                                                                     \
  } while (false)

#define LINEAL_JOIN_INNER(a, b) a##b
#define LINEAL_JOIN(a, b) LINEAL_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define LINEAL_ASSIGN_OR_RETURN(target, expression)                      \
  auto LINEAL_JOIN(lineal_result, __LINE__) = (expression);              \
  LINEAL_RETURN_IF_ERROR(LINEAL_JOIN(lineal_result, __LINE__).status()); \
  target = *std::move(LINEAL_JOIN(lineal_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace lineal {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Refused(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

}  // namespace lineal

#endif  // LINEAL_COMMON_STATUS_H_

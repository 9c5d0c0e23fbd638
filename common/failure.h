#ifndef LINEAL_COMMON_FAILURE_H_
#define LINEAL_COMMON_FAILURE_H_

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/text.h"
#include "lineal/v1/metrics.pb.h"

namespace lineal {

inline v1::Failure MakeFailure(v1::Failure::Kind kind, v1::Failure::Phase phase,
                               std::string_view message) {
  v1::Failure failure;
  failure.set_kind(kind);
  failure.set_phase(phase);
  failure.set_message(ToUtf8(message));
  return failure;
}

// The line of a failure's message that says the most: a traceback's last, and otherwise the first.
inline std::string_view Gist(std::string_view message) {
  message = absl::StripTrailingAsciiWhitespace(message);
  return absl::StrContains(message, "Traceback (") ? message.substr(message.rfind('\n') + 1)
                                                   : message.substr(0, message.find('\n'));
}

// A failure that is not the trial's.
inline v1::Failure Lost(std::string_view message) {
  return MakeFailure(v1::Failure::KIND_LOST, v1::Failure::PHASE_UNSPECIFIED, message);
}

}  // namespace lineal

#endif  // LINEAL_COMMON_FAILURE_H_

#ifndef LINEAL_COMMON_FAILURE_H_
#define LINEAL_COMMON_FAILURE_H_

#include <string_view>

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

// A failure that is not the trial's.
inline v1::Failure Lost(std::string_view message) {
  return MakeFailure(v1::Failure::KIND_LOST, v1::Failure::PHASE_UNSPECIFIED, message);
}

}  // namespace lineal

#endif  // LINEAL_COMMON_FAILURE_H_

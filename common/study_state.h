#ifndef LINEAL_COMMON_STUDY_STATE_H_
#define LINEAL_COMMON_STUDY_STATE_H_

#include <string>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "lineal/v1/study.pb.h"

namespace lineal {

// Finished, failed or cancelled.
inline bool HasEnded(const v1::Study& study) {
  return study.state() != v1::Study::STATE_RUNNING && study.state() != v1::Study::STATE_PAUSED;
}

// The kept checkpoint of a given rank, of which 0 is the best.
inline absl::StatusOr<v1::Best> BestAt(const v1::Study& study, int rank) {
  if (!study.has_best()) return Refused("No checkpoint has a finite score yet.");
  if (rank < 0 || rank > study.next_best_size()) {
    return Invalid("The study keeps ", study.next_best_size(), " checkpoints beside the best. ",
                   "The job's keep_checkpoints sets how many.");
  }
  return rank == 0 ? study.best() : study.next_best(rank - 1);
}

// The state of a study or a trial as people read it, such as "running".
template <typename Resource>
std::string StateName(const Resource& resource) {
  return absl::AsciiStrToLower(Resource::State_Name(resource.state()).substr(sizeof "STATE"));
}

}  // namespace lineal

#endif  // LINEAL_COMMON_STUDY_STATE_H_

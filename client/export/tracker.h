#ifndef LINEAL_CLIENT_EXPORT_TRACKER_H_
#define LINEAL_CLIENT_EXPORT_TRACKER_H_

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "common/files.h"
#include "lineal/v1/study_service.pb.h"

namespace lineal {

// A trial's own history, or the winner's lineage.
struct TrackedRun {
  bool is_best() const { return name == "best"; }

  std::string name;
  // At least one, and all committed: a running attempt may yet fail, and a tracker cannot take
  // steps back.
  std::vector<v1::Segment> segments;
  // No more steps are expected.
  bool complete = false;
  // If not empty, a folder with the files of the last segment's best candidate.
  fs::path checkpoint;
};

// Another tool's record of one study. It takes a run at a time, and may be given one again.
class Tracker {
 public:
  virtual ~Tracker() = default;

  // Returns the last step of the run that needs no adding. A run that was not ended is dropped or
  // kept, but never doubled.
  virtual absl::StatusOr<int64_t> Begin(const TrackedRun& run) = 0;
  virtual absl::Status Add(const v1::ReadHistoryResponse& part) = 0;
  virtual absl::Status End() = 0;

  // Returns once the tool has everything.
  virtual absl::Status Finish() = 0;
};

// Writes event files under FOLDER/STUDY/RUN. Only with `overwrite` does it replace those of an
// earlier study of the same name.
absl::StatusOr<std::unique_ptr<Tracker>> OpenTensorBoard(const v1::Study& study,
                                                         const fs::path& folder, bool overwrite);

// Drives W&B's own client in a Python process, which `stop` ends at once.
absl::StatusOr<std::unique_ptr<Tracker>> OpenWandb(const v1::Study& study,
                                                   const std::string& project,
                                                   const std::stop_token& stop);

}  // namespace lineal

#endif  // LINEAL_CLIENT_EXPORT_TRACKER_H_

#ifndef LINEAL_SCHEDULER_CORE_HOLDS_H_
#define LINEAL_SCHEDULER_CORE_HOLDS_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scheduler/core/copies.h"

namespace lineal {

// The folders that one study needs: those that it wants, and for each that is not archived yet, the
// checkpoint from which it could be trained again.
class Holds {
 public:
  // All that is stored is wanted until WantOnly says otherwise.
  Holds(Database& db, int64_t study, Copies& copies);
  Holds(const Holds&) = delete;
  // The archive goes on keeping them.
  ~Holds();

  // Ignores an empty digest. `trained_from` is empty for a first segment. Where it is not known,
  // nothing starts from the checkpoint until that is archived.
  void Want(const std::string& digest, const std::optional<std::string>& trained_from = {});
  void WantOnly(const std::set<std::string>& wanted);

  // Takes note that a folder's copies have changed. Returns whether it is held.
  bool Notice(const std::string& digest);

  // The folders of which one has to turn up or be archived before training may go on from this
  // checkpoint. It waits when a loss would cost more than two intervals.
  std::vector<std::string> Obstacles(const std::string& checkpoint) const;

  bool IsArchived(const std::string& digest) const { return Is(digest, Copies::State::kArchived); }
  bool IsLost(const std::string& digest) const { return Is(digest, Copies::State::kLost); }
  bool IsAtHand(const std::string& digest) const {
    return IsArchived(digest) || Is(digest, Copies::State::kOnWorker);
  }
  bool Contains(const std::string& digest) const { return holds_.contains(digest); }
  Copies& copies() const { return copies_; }

  // The wanted ones that may yet reach the archive, and those that cannot.
  size_t awaited() const { return awaited_.size(); }
  const std::set<std::string>& lost() const { return lost_; }
  // Why the archive cannot take an awaited one; empty if nothing is known against it.
  std::string ArchiveTrouble() const;

 private:
  struct Hold {
    bool wanted = true;
    std::string fallback;
    int dependents = 0;  // Those whose fallback it is.
  };

  bool Is(const std::string& digest, Copies::State state) const {
    return !digest.empty() && copies_.StateOf(digest) == state;
  }
  void SetWanted(const std::string& digest, bool wanted);
  void Classify(const std::string& digest);
  void DropFallback(Hold& hold);
  void ReleaseIfSpare(const std::string& digest);

  Database& db_;
  const int64_t study_;
  Copies& copies_;
  std::map<std::string, Hold> holds_;
  std::set<std::string> awaited_, lost_, troubled_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_HOLDS_H_

#ifndef LINEAL_SCHEDULER_CORE_HOLDS_H_
#define LINEAL_SCHEDULER_CORE_HOLDS_H_

#include <set>
#include <string>
#include <vector>

#include "storage/database.h"

namespace lineal {

// What the archive has to do once the transaction is committed. A digest is counted once for each
// study, so it stays until as many have released it as held it.
struct ArchiveChanges {
  std::vector<std::string> held;
  std::vector<std::string> released;
};

// The folders of the archive that one study needs.
class Holds {
 public:
  Holds(Database& db, int64_t study, ArchiveChanges& changes)
      : db_(db), study_(study), changes_(changes) {
    for (std::string& digest : db.Holds(study)) digests_.insert(std::move(digest));
  }

  // Ignores an empty digest.
  void Add(const std::string& digest) {
    if (digest.empty() || !digests_.insert(digest).second) return;
    db_.AddHold(study_, digest);
    changes_.held.push_back(digest);
  }

  void KeepOnly(const std::set<std::string>& needed) {
    std::erase_if(digests_, [&](const std::string& digest) {
      if (needed.contains(digest)) return false;
      db_.RemoveHold(study_, digest);
      changes_.released.push_back(digest);
      return true;
    });
  }

  bool Contains(const std::string& digest) const { return digests_.contains(digest); }

 private:
  Database& db_;
  const int64_t study_;
  ArchiveChanges& changes_;
  std::set<std::string> digests_;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_HOLDS_H_

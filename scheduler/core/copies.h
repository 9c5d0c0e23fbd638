#ifndef LINEAL_SCHEDULER_CORE_COPIES_H_
#define LINEAL_SCHEDULER_CORE_COPIES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scheduler/core/effects.h"
#include "storage/database.h"

namespace lineal {

// Where each folder is, and who needs it. From that follows what the archive keeps, and what the
// workers send there or drop. Only the archive's part is stored: workers list their folders anew.
class Copies {
 public:
  enum class State {
    kArchived,
    kOnWorker,
    kUnknown,  // A worker that has yet to list its folders may have it.
    kLost,
  };

  // How many studies need a folder in each way.
  struct Claims {
    int kept = 0;    // The archive keeps it.
    int used = 0;    // So do the workers.
    int wanted = 0;  // One of them sends it to the archive.
  };

  // What a worker has to be told.
  struct News {
    std::vector<std::string> drop;
    bool uploads_changed = false;
  };

  Copies(Database& db, Effects& effects) : db_(db), effects_(effects) {}

  // `present` is what the archive has.
  void Load(const std::set<std::string>& present);

  // Negative numbers give claims up.
  void Claim(const std::string& digest, Claims more);

  void AddToArchive(const std::string& digest);
  void DamagedInArchive(const std::string& digest);
  // Why the archive could not take it. That holds until it does.
  void SetArchiveTrouble(const std::string& digest, const std::string& trouble);

  // Until its inventory comes, nothing is taken for lost.
  void ExpectInventory(int64_t worker);
  void SetInventory(int64_t worker, const worker::v1::Inventory& inventory);
  void Add(int64_t worker, const std::string& digest);
  void Damaged(int64_t worker, const std::string& digest);
  void RemoveWorker(int64_t worker);

  State StateOf(const std::string& digest) const;
  const std::set<int64_t>& Holders(const std::string& digest) const { return Get(digest).workers; }
  // Whether a copy has been found damaged since the last call.
  bool TakeDamage(const std::string& digest) {
    return folders_.contains(digest) && std::exchange(folders_.at(digest).was_damaged, false);
  }
  const std::string& ArchiveTrouble(const std::string& digest) const { return Get(digest).trouble; }
  // The next few that a worker should send.
  std::vector<std::string> Uploads(int64_t worker) const;

  // The folders whose state or trouble may have changed since the last call.
  std::set<std::string> TakeChanges() { return std::exchange(changed_, {}); }

  // Acts on the claims as they now stand. A claim that was given up and made again has no effect.
  std::map<int64_t, News> Settle();

 private:
  struct Folder {
    Claims claims;
    bool archived = false;
    bool recorded = false;  // As archived, in the database.
    bool was_damaged = false;
    std::string trouble;
    std::set<int64_t> workers;
    int64_t uploader = 0;
    int64_t turn = 0;  // Its place among the uploads.
  };
  struct Shelf {
    std::set<std::string> digests;
    std::map<int64_t, std::string> uploads;  // By turn.
  };

  const Folder& Get(const std::string& digest) const;
  Folder& Touch(const std::string& digest);
  void Remove(int64_t worker, const std::string& digest);
  void ChooseUploader(const std::string& digest, Folder& folder, std::map<int64_t, News>& news);
  void SetUnlisted(int64_t worker, bool unlisted);

  Database& db_;
  Effects& effects_;
  std::map<std::string, Folder> folders_;
  std::map<int64_t, Shelf> shelves_;  // By worker.
  std::set<int64_t> unlisted_;
  std::set<std::string> nowhere_;  // In use, and without a known copy.
  std::set<std::string> touched_, changed_;
  int64_t last_turn_ = 0;
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_CORE_COPIES_H_

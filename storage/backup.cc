#include "storage/backup.h"

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "storage/folder_bytes.h"
#include "storage/folder_store.h"
#include "storage/queries.h"

namespace lineal {
namespace {

constexpr int kMaxTries = 1000;

// Begins a transaction, and links the folders that it names into `pins` before the scheduler can
// remove them. If it was too late for one, the transaction is ended again.
absl::StatusOr<std::vector<v1::Manifest>> Pin(const Home& home, Sqlite& db, const fs::path& pins) {
  RemoveAll(pins);
  db.Run("BEGIN");
  absl::Cleanup end = [&] { db.Run("COMMIT"); };
  std::vector<v1::Manifest> manifests;
  for (auto row = db.Query("SELECT digest FROM archived"); row.Next();) {
    const StoredFolder folder{home.archive() / row.Text(0), row.Text(0)};
    LINEAL_ASSIGN_OR_RETURN(manifests.emplace_back(), folder.ReadManifest());
    LINEAL_RETURN_IF_ERROR(LinkFiles(folder.files(), manifests.back(), pins / folder.digest));
  }
  LINEAL_RETURN_IF_ERROR(db.status());
  std::move(end).Cancel();
  return manifests;
}

bool WasTooLate(const absl::Status& pinned) {
  return absl::IsNotFound(pinned) || absl::IsDataLoss(pinned);
}

// The workers belong to the scheduler that goes on.
absl::Status ForgetWorkers(const fs::path& database) {
  LINEAL_ASSIGN_OR_RETURN(const auto db, Sqlite::Open(database, Sqlite::Mode::kWrite));
  db->Run("DELETE FROM sessions");
  return db->status();
}

absl::Status CopyFolders(const fs::path& pins, const std::vector<v1::Manifest>& manifests,
                         const fs::path& archive) {
  LINEAL_RETURN_IF_ERROR(MakeFolders(archive));
  FolderStore store(archive, FolderStore::Durability::kSynced);
  store.Freeze();
  for (const v1::Manifest& manifest : manifests) {
    LINEAL_ASSIGN_OR_RETURN(const FolderStore::Draft draft, store.NewDraft());
    LINEAL_RETURN_IF_ERROR(CopyFiles(pins / manifest.digest(), manifest, draft->files()));
    LINEAL_ASSIGN_OR_RETURN(const v1::Manifest copied, Seal(draft->files()));
    if (copied.digest() != manifest.digest()) {
      return absl::DataLossError("The archive's folder " + manifest.digest() + " is damaged");
    }
    LINEAL_RETURN_IF_ERROR(store.Adopt(draft, manifest).status());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BackUp(const Home& home, const fs::path& target) {
  std::error_code ignored;
  if (!fs::exists(home.database(), ignored))
    return Refused(home.root.native(), " holds no studies.");
  if (fs::exists(target, ignored)) return Refused(target.native(), " exists. Choose a new name.");
  const Home copy{target.native() + ".partial-" + RandomHex(4)};
  // A scheduler that starts meanwhile sweeps these away, and the backup fails.
  const fs::path pins = home.archive() / ("draft-" + RandomHex(8));
  const absl::Cleanup remove = [&] {
    RemoveAll(pins);
    RemoveAll(copy.root);
  };
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(copy.root));
  LINEAL_ASSIGN_OR_RETURN(auto db, OpenForReading(home.database()));
  absl::StatusOr<std::vector<v1::Manifest>> manifests = Pin(home, *db, pins);
  for (int tries = 1; WasTooLate(manifests.status()) && tries < kMaxTries; ++tries) {
    manifests = Pin(home, *db, pins);
  }
  LINEAL_RETURN_IF_ERROR(manifests.status());
  LINEAL_RETURN_IF_ERROR(db->CopyTo(copy.database()));
  db.reset();  // An open transaction keeps the scheduler's log from being emptied.
  LINEAL_RETURN_IF_ERROR(ForgetWorkers(copy.database()));
  LINEAL_RETURN_IF_ERROR(CopyFolders(pins, *manifests, copy.archive()));
  LINEAL_RETURN_IF_ERROR(Sync(copy.root));
  LINEAL_RETURN_IF_ERROR(Rename(copy.root, target));
  return Sync(target.parent_path());
}

}  // namespace lineal

#include "storage/backup.h"

#include <map>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "storage/folder_bytes.h"
#include "storage/folder_store.h"
#include "storage/queries.h"

namespace lineal {
namespace {

// By digest; none for a folder that is missing or damaged.
using Pinned = std::map<std::string, std::optional<v1::Manifest>>;

// Links the folders that the open transaction names into `pins`, before the scheduler can remove
// them. Nothing if it may have been too late for one: only a later transaction can tell that from
// damage.
absl::StatusOr<std::optional<Pinned>> Pin(const Home& home, Sqlite& db, const fs::path& pins,
                                          Pinned& tried) {
  Pinned named;
  bool certain = true;
  for (auto row = db.Query("SELECT digest FROM archived"); row.Next();) {
    const StoredFolder folder{home.archive() / row.Text(0), row.Text(0)};
    const auto [known, is_new] = tried.try_emplace(folder.digest);
    if (!known->second) {
      RemoveAll(pins / folder.digest);
      const absl::StatusOr<v1::Manifest> manifest = folder.ReadManifest();
      const absl::Status linked = manifest.ok()
                                      ? LinkFiles(folder.files(), *manifest, pins / folder.digest)
                                      : manifest.status();
      if (!absl::IsNotFound(linked) && !absl::IsDataLoss(linked)) LINEAL_RETURN_IF_ERROR(linked);
      if (linked.ok()) known->second = *manifest;
      certain &= linked.ok() || !is_new;
    }
    named.insert(*known);
  }
  LINEAL_RETURN_IF_ERROR(db.status());
  return certain ? std::optional(std::move(named)) : std::nullopt;
}

// Takes the manifests of the damaged ones away.
absl::Status CopyFolders(const fs::path& pins, Pinned& folders, const fs::path& archive) {
  LINEAL_RETURN_IF_ERROR(MakeFolders(archive));
  FolderStore store(archive, FolderStore::Durability::kSynced);
  store.Freeze();
  for (auto& [digest, manifest] : folders) {
    if (!manifest) continue;
    LINEAL_ASSIGN_OR_RETURN(const FolderStore::Draft draft, store.NewDraft());
    LINEAL_RETURN_IF_ERROR(CopyFiles(pins / digest, *manifest, draft->files()));
    LINEAL_ASSIGN_OR_RETURN(const v1::Manifest copied, Seal(draft->files()));
    if (copied.digest() == digest) {
      LINEAL_RETURN_IF_ERROR(store.Adopt(draft, copied).status());
    } else {
      manifest.reset();
    }
  }
  return absl::OkStatus();
}

// The workers belong to the scheduler that goes on, and the damaged folders are not in the copy.
absl::StatusOr<std::set<std::string>> Detach(const fs::path& database, const Pinned& folders) {
  LINEAL_ASSIGN_OR_RETURN(const auto db, Sqlite::Open(database, Sqlite::Mode::kWrite));
  db->Run("DELETE FROM sessions");
  std::set<std::string> studies;
  for (const auto& [digest, manifest] : folders) {
    if (manifest) continue;
    db->Run("DELETE FROM archived WHERE digest = ?", digest);
    auto row =
        db->Query("SELECT name FROM holds JOIN studies ON study = id WHERE digest = ?", digest);
    while (row.Next()) studies.insert(row.Text(0));
  }
  LINEAL_RETURN_IF_ERROR(db->status());
  return studies;
}

}  // namespace

absl::StatusOr<std::set<std::string>> BackUp(const Home& home, const fs::path& target) {
  std::error_code ignored;
  if (!fs::exists(home.database(), ignored))
    return Refused(home.root.native(), " holds no studies.");
  if (fs::exists(target, ignored)) return Refused(target.native(), " exists. Choose a new name.");
  if (!fs::exists(home.archive(), ignored))
    return Refused(home.archive().native(), " is not there.");
  const Home copy{target.native() + ".partial-" + RandomHex(4)};
  // A scheduler that starts meanwhile sweeps these away, and the backup fails.
  const fs::path pins = home.archive() / ("draft-" + RandomHex(8));
  const absl::Cleanup remove = [&] {
    RemoveAll(pins);
    RemoveAll(copy.root);
  };
  LINEAL_RETURN_IF_ERROR(MakePrivateFolder(copy.root));
  LINEAL_ASSIGN_OR_RETURN(auto db, OpenForReading(home.database()));
  std::optional<Pinned> folders;
  for (Pinned tried; !folders;) {
    db->Run("BEGIN");
    LINEAL_ASSIGN_OR_RETURN(folders, Pin(home, *db, pins, tried));
    if (!folders) db->Run("COMMIT");
  }
  LINEAL_RETURN_IF_ERROR(db->CopyTo(copy.database()));
  db.reset();  // An open transaction keeps the scheduler's log from being emptied.
  LINEAL_RETURN_IF_ERROR(CopyFolders(pins, *folders, copy.archive()));
  LINEAL_ASSIGN_OR_RETURN(std::set<std::string> damaged, Detach(copy.database(), *folders));
  LINEAL_RETURN_IF_ERROR(Sync(copy.root));
  LINEAL_RETURN_IF_ERROR(Rename(copy.root, target));
  LINEAL_RETURN_IF_ERROR(Sync(target.parent_path()));
  return damaged;
}

}  // namespace lineal

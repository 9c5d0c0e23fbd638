#include "storage/folder_transfer.h"

#include "common/status.h"
#include "common/text.h"

namespace lineal {
namespace {

// Left free, for the database and for the logs.
constexpr uintmax_t kSpareBytes = 1 << 20;

absl::Status CannotStore(const absl::Status& status) {
  return absl::ResourceExhaustedError(status.message());
}

// Completes what can be had without the sender.
std::vector<int64_t> Gather(FolderStore& store, const fs::path& root,
                            const v1::Manifest& manifest) {
  std::vector<int64_t> held;
  for (const v1::Manifest::File& file : manifest.files()) {
    const fs::path path = root / file.path();
    std::error_code missing;
    const int64_t size = fs::file_size(path, missing);
    if (!missing && size == 0) fs::remove(path, missing);
    held.push_back(!missing && size > 0              ? size
                   : store.LinkEqualFile(file, path) ? file.size_bytes()
                                                     : 0);
  }
  return held;
}

}  // namespace

absl::Status ServeFolder(const StoredFolder& folder, const v1::GetFolderRequest& request,
                         grpc::ServerWriter<v1::FolderPart>& writer) {
  v1::FolderPart header;
  LINEAL_ASSIGN_OR_RETURN(*header.mutable_manifest(), folder.ReadManifest());
  header.mutable_local()->set_path(ToUtf8(folder.files().native()));
  header.mutable_local()->set_stamp(Stamp(folder.files(), header.manifest()).value_or(""));
  writer.Write(header);
  if (request.header_only()) return absl::OkStatus();
  return SendFiles<v1::FolderPart>(folder.files(), header.manifest(), request.held_bytes(), writer);
}

FolderStore::Draft LinkLocalFolder(const v1::FolderPart& header, FolderStore& store) {
  if (!header.has_local()) return nullptr;
  const absl::StatusOr<FolderStore::Draft> draft = store.NewDraft();
  if (!draft.ok() || !LinkFiles(header.local().path(), header.manifest(), (*draft)->files()).ok()) {
    return nullptr;
  }
  const absl::StatusOr<std::string> stamp = Stamp((*draft)->files(), header.manifest());
  return stamp.ok() && *stamp == header.local().stamp() ? *draft : nullptr;
}

absl::StatusOr<FolderRef> AdoptReceived(FolderStore& store, const FolderStore::Draft& draft,
                                        const v1::Manifest& manifest) {
  absl::StatusOr<FolderRef> folder = store.Adopt(draft, manifest);
  return folder.ok() ? std::move(folder) : CannotStore(folder.status());
}

absl::StatusOr<FolderRef> ReceiveFolder(FolderStore& store, const v1::Manifest& manifest,
                                        absl::FunctionRef<void(HeldBytes)> ask,
                                        ChunkSource source) {
  const absl::StatusOr<FolderStore::Draft> draft = store.Resume(manifest.digest());
  if (!draft.ok()) return CannotStore(draft.status());
  const std::vector<int64_t> held = Gather(store, (*draft)->files(), manifest);
  uintmax_t missing = 0;
  for (int i = 0; i < manifest.files_size(); ++i) {
    missing += manifest.files(i).size_bytes() - held[i];
  }
  if (FreeBytes(store.root()) < missing + kSpareBytes) {
    return FileError("store a folder in", store.root(),
                     std::make_error_code(std::errc::no_space_on_device));
  }
  ask(held);
  absl::Status written = WriteFolder((*draft)->files(), manifest, held, Access::kReadOnly, source);
  if (written.ok()) return AdoptReceived(store, *draft, manifest);
  // The sender verifies what it sends, so the fault may well lie in what was held.
  if (absl::IsDataLoss(written)) return absl::AbortedError(written.message());
  if (!absl::IsUnavailable(written)) return CannotStore(written);
  store.Park(manifest.digest(), *draft);
  return written;
}

}  // namespace lineal

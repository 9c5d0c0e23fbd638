// What both ends of FolderService do. A transfer fails with
//   DATA_LOSS           if the sender's files are damaged,
//   RESOURCE_EXHAUSTED  if the receiver cannot store them.
#ifndef LINEAL_STORAGE_FOLDER_TRANSFER_H_
#define LINEAL_STORAGE_FOLDER_TRANSFER_H_

#include <vector>

#include "common/rpc.h"
#include "lineal/v1/folder.grpc.pb.h"
#include "storage/folder_bytes.h"
#include "storage/folder_store.h"

namespace lineal {

// Sends a folder's bytes as the `data` of messages on a stream.
template <typename Part, typename Stream>
absl::Status SendFiles(const fs::path& root, const v1::Manifest& manifest, HeldBytes held,
                       Stream& stream) {
  Part part;
  return ReadFolder(root, manifest, held, [&](const absl::Cord& chunk) {
    part.set_data(chunk);
    return stream.Write(part) ? absl::OkStatus() : absl::UnavailableError("The transfer broke off");
  });
}

// The other end of SendFiles, as a ChunkSource.
template <typename Part, typename Stream>
auto ChunksOf(Stream& stream) {
  return [&stream] {
    Part part;
    while (stream.Read(&part) && part.data().empty()) {
    }
    return part.data();
  };
}

// Ends a client's call. An error of the server's explains a transfer that fell short, so it wins
// over `local`.
template <typename Stream>
absl::Status FinishTransfer(const absl::Status& local, grpc::ClientContext& context,
                            Stream& stream) {
  // Unless the stream has ended, the server would wait.
  if (!local.ok() && !absl::IsUnavailable(local)) context.TryCancel();
  const absl::Status remote = FromGrpc(stream.Finish());
  return local.ok() || !(remote.ok() || absl::IsCancelled(remote)) ? remote : local;
}

// Answers GetFolder.
absl::Status ServeFolder(const StoredFolder& folder, const v1::GetFolderRequest& request,
                         grpc::ServerWriter<v1::FolderPart>& writer);

// A draft with hard links to the sender's files; null unless those are on this file system.
FolderStore::Draft LinkLocalFolder(const v1::FolderPart& header, FolderStore& store);

// Stores a folder whose manifest is checked.
absl::StatusOr<FolderRef> AdoptReceived(FolderStore& store, const FolderStore::Draft& draft,
                                        const v1::Manifest& manifest);

// Brings a folder into `store`, from a source that is first told through `ask` what it need not
// send: the files that the store has in other folders, and what a broken transfer has left.
absl::StatusOr<FolderRef> ReceiveFolder(FolderStore& store, const v1::Manifest& manifest,
                                        absl::FunctionRef<void(HeldBytes)> ask, ChunkSource source);

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_TRANSFER_H_

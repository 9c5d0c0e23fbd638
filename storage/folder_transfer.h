// Both ends of FolderService.
#ifndef LINEAL_STORAGE_FOLDER_TRANSFER_H_
#define LINEAL_STORAGE_FOLDER_TRANSFER_H_

#include <stop_token>
#include <string>

#include "common/rpc.h"
#include "lineal/v1/folder.grpc.pb.h"
#include "storage/folder_bytes.h"
#include "storage/folder_store.h"

namespace lineal {

// Sends a folder's bytes as the `data` of messages on a stream.
template <typename Part, typename Stream>
absl::Status SendFiles(const fs::path& root, const v1::Manifest& manifest, Stream& stream) {
  Part part;
  return ReadFolder(root, manifest, [&](std::string& chunk) {
    part.mutable_data()->swap(chunk);
    return stream.Write(part) ? absl::OkStatus() : absl::UnavailableError("The transfer broke off");
  });
}

// The other end of SendFiles.
template <typename Part, typename Stream>
absl::Status ReceiveFiles(const fs::path& root, const v1::Manifest& manifest, Access access,
                          Stream& stream) {
  Part part;
  return WriteFolder(root, manifest, access, [&]() -> std::string_view {
    while (stream.Read(&part)) {
      if (!part.data().empty()) return part.data();
    }
    return {};
  });
}

// Ends a client's call. An error of the server's explains a transfer that fell short, so it wins
// over `local`.
template <typename Stream>
absl::Status FinishTransfer(const absl::Status& local, grpc::ClientContext& context,
                            Stream& stream) {
  if (!local.ok()) context.TryCancel();
  const absl::Status remote = FromGrpc(stream.Finish());
  return local.ok() || !(remote.ok() || absl::IsCancelled(remote)) ? remote : local;
}

// A draft with hard links to the sender's files; null unless those are on this file system.
FolderStore::Draft LinkLocalFolder(const v1::FolderPart& header, FolderStore& store);

class FolderClient {
 public:
  // `stop` cancels the transfers. Without `link`, bytes are sent even within one file system.
  FolderClient(Connection connection, bool link, std::stop_token stop = {});

  // Stores a folder with the scheduler. `stamp` vouches that the files are as `manifest` says and
  // will not change; if it is empty, they are copied.
  absl::Status Put(const fs::path& root, const v1::Manifest& manifest, const std::string& stamp);

  // Fetches a folder into `store`, and verifies it.
  absl::StatusOr<FolderRef> Get(const std::string& digest, FolderStore& store);

  absl::StatusOr<v1::Manifest> GetManifest(const std::string& digest);

 private:
  absl::StatusOr<v1::FolderPart> GetHeader(const std::string& digest);

  const Connection connection_;
  const std::unique_ptr<v1::FolderService::Stub> stub_;
  const bool link_;
  const std::stop_token stop_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_TRANSFER_H_

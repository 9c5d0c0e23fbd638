#ifndef LINEAL_STORAGE_FOLDER_CLIENT_H_
#define LINEAL_STORAGE_FOLDER_CLIENT_H_

#include <stop_token>
#include <string>

#include "storage/folder_transfer.h"

namespace lineal {

// Calls the FolderService of a scheduler or a worker. The errors are those of folder_transfer.h.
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

#endif  // LINEAL_STORAGE_FOLDER_CLIENT_H_

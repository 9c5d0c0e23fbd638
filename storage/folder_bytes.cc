#include "storage/folder_bytes.h"

#include <fcntl.h>

#include "common/status.h"

namespace lineal {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

absl::Status Damaged(const v1::Manifest::File& file) {
  return absl::DataLossError(
      absl::StrCat("The file ", file.path(), " is damaged, or changed while it was read"));
}

}  // namespace

absl::Status ReadFolder(const fs::path& root, const v1::Manifest& manifest, ChunkSink sink) {
  Hasher hasher;
  std::string chunk;
  for (const v1::Manifest::File& file : manifest.files()) {
    if (IsFolder(file)) continue;
    LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(root / file.path(), O_RDONLY));
    for (int64_t left = file.size_bytes(); left > 0;) {
      chunk.resize(std::min(left, kChunkBytes));
      LINEAL_ASSIGN_OR_RETURN(const size_t count,
                              ReadUpTo(fd, chunk.data(), chunk.size(), file.path()));
      hasher.Add(chunk);
      left -= count;
      if (count < chunk.size() || (left == 0 && hasher.Finish() != file.hash())) {
        return Damaged(file);
      }
      LINEAL_RETURN_IF_ERROR(sink(chunk));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteFolder(const fs::path& root, const v1::Manifest& manifest, Access access,
                         ChunkSource source) {
  LINEAL_RETURN_IF_ERROR(CheckManifest(manifest));
  LINEAL_RETURN_IF_ERROR(MakeFolders(root));
  Hasher hasher;
  std::string_view bytes;
  for (const v1::Manifest::File& file : manifest.files()) {
    const fs::path path = root / file.path();
    LINEAL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
    if (IsFolder(file)) continue;
    const mode_t mode =
        (access == Access::kWritable ? 0666 : 0444) | (file.executable() ? 0111 : 0);
    LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(path, O_WRONLY | O_CREAT | O_EXCL, mode));
    for (size_t left = file.size_bytes(); left > 0;) {
      if (bytes.empty()) bytes = source();
      if (bytes.empty()) return absl::DataLossError("The transfer ended within " + file.path());
      const std::string_view piece = bytes.substr(0, left);
      hasher.Add(piece);
      LINEAL_RETURN_IF_ERROR(WriteAll(fd, piece, path));
      bytes.remove_prefix(piece.size());
      left -= piece.size();
    }
    if (hasher.Finish() != file.hash()) return Damaged(file);
  }
  return absl::OkStatus();
}

absl::Status CopyFiles(const fs::path& from, const v1::Manifest& manifest, const fs::path& to) {
  std::error_code error;
  fs::copy(from, to, fs::copy_options::recursive, error);
  for (const v1::Manifest::File& file : manifest.files()) {
    if (error) break;
    fs::permissions(to / file.path(), fs::perms::owner_write, fs::perm_options::add, error);
  }
  return FileError("copy", from, error);
}

}  // namespace lineal

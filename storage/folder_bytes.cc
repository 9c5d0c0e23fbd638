#include "storage/folder_bytes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <climits>

#include "common/status.h"

namespace lineal {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

absl::Status Damaged(const v1::Manifest::File& file) {
  return absl::DataLossError(
      absl::StrCat("The file ", file.path(), " is damaged, or changed while it was read"));
}

int64_t HeldOf(HeldBytes held, int index) {
  return std::cmp_less(index, held.size()) ? held[index] : 0;
}

// Hashes the next `size` bytes, and passes them on. The file's last bytes only go if it is whole.
absl::Status ReadStretch(const Fd& fd, const v1::Manifest::File& file, int64_t size, bool last,
                         Hasher& hasher, ChunkSink sink) {
  while (size > 0) {
    const size_t wanted = std::min(size, kChunkBytes);
    auto block = std::make_unique_for_overwrite<char[]>(wanted);
    const std::string_view chunk(block.get(), wanted);
    const size_t count = ReadUpTo(fd, block.get(), wanted, file.path()).value_or(0);
    if (count < wanted) return Damaged(file);
    hasher.Add(chunk);
    size -= count;
    if (size == 0 && last && hasher.Finish() != file.hash()) return Damaged(file);
    LINEAL_RETURN_IF_ERROR(sink(absl::MakeCordFromExternal(chunk, [owned = std::move(block)] {})));
  }
  return absl::OkStatus();
}

absl::Status Ignore(const absl::Cord&) { return absl::OkStatus(); }

absl::Status ReadFileFrom(const fs::path& root, const v1::Manifest::File& file, int64_t start,
                          ChunkSink sink) {
  if (IsFolder(file)) return absl::OkStatus();
  const absl::StatusOr<Fd> fd = Open(root / file.path(), O_RDONLY);
  if (absl::IsNotFound(fd.status())) return Damaged(file);
  if (!fd.ok()) return absl::InternalError(fd.status().message());
  struct stat info;
  if (fstat(fd->get(), &info) != 0 || info.st_size != file.size_bytes()) return Damaged(file);
  Hasher hasher;
  LINEAL_RETURN_IF_ERROR(ReadStretch(*fd, file, start, false, hasher, Ignore));
  return ReadStretch(*fd, file, file.size_bytes() - start, true, hasher, sink);
}

// Bytes arrive in many small pieces, and a call for each would cost more than the copying.
absl::Status WriteCord(const Fd& fd, absl::Cord bytes, const fs::path& path) {
  while (!bytes.empty()) {
    std::vector<iovec> pieces;
    for (const std::string_view piece : bytes.Chunks()) {
      pieces.push_back({const_cast<char*>(piece.data()), piece.size()});
      if (pieces.size() == IOV_MAX) break;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(writev(fd.get(), pieces.data(), pieces.size()));
    if (count < 0) return absl::ResourceExhaustedError(FileError("write", path).message());
    bytes.RemovePrefix(count);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadFolder(const fs::path& root, const v1::Manifest& manifest, HeldBytes held,
                        ChunkSink sink) {
  for (int i = 0; i < manifest.files_size(); ++i) {
    const v1::Manifest::File& file = manifest.files(i);
    const int64_t start = HeldOf(held, i);
    if (start < 0 || start > file.size_bytes()) return Invalid("held_bytes is out of range");
    if (start < file.size_bytes()) LINEAL_RETURN_IF_ERROR(ReadFileFrom(root, file, start, sink));
  }
  return absl::OkStatus();
}

absl::Status VerifyFile(const fs::path& root, const v1::Manifest::File& file) {
  return ReadFileFrom(root, file, 0, Ignore);
}

absl::Status VerifyFolder(const fs::path& root, const v1::Manifest& manifest) {
  for (const v1::Manifest::File& file : manifest.files()) {
    LINEAL_RETURN_IF_ERROR(VerifyFile(root, file));
  }
  return absl::OkStatus();
}

absl::Status WriteFolder(const fs::path& root, const v1::Manifest& manifest, HeldBytes held,
                         Access access, ChunkSource source) {
  LINEAL_RETURN_IF_ERROR(CheckManifest(manifest));
  LINEAL_RETURN_IF_ERROR(MakeFolders(root));
  Hasher hasher;
  absl::Cord bytes;
  for (int i = 0; i < manifest.files_size(); ++i) {
    const v1::Manifest::File& file = manifest.files(i);
    const fs::path path = root / file.path();
    const int64_t start = HeldOf(held, i);
    LINEAL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
    if (IsFolder(file) || (start > 0 && start == file.size_bytes())) continue;
    const mode_t runs = file.executable() ? 0111 : 0;
    const int flags = O_RDWR | (start == 0 ? O_CREAT | O_EXCL : 0);
    LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(path, flags, 0666 | runs));
    LINEAL_RETURN_IF_ERROR(ReadStretch(fd, file, start, false, hasher, Ignore));
    // Blocks that are reserved at once are filled faster. The size still tells how much has come.
    if (file.size_bytes() > kChunkBytes)
      fallocate(fd.get(), FALLOC_FL_KEEP_SIZE, 0, file.size_bytes());
    for (size_t left = file.size_bytes() - start; left > 0;) {
      if (bytes.empty()) bytes = source();
      if (bytes.empty()) return absl::UnavailableError("The transfer ended within " + file.path());
      const absl::Cord part = bytes.Subcord(0, left);
      for (const std::string_view piece : part.Chunks()) hasher.Add(piece);
      LINEAL_RETURN_IF_ERROR(WriteCord(fd, part, path));
      bytes.RemovePrefix(part.size());
      left -= part.size();
    }
    if (hasher.Finish() != file.hash()) return Damaged(file);
    if (access == Access::kReadOnly) fchmod(fd.get(), 0444 | runs);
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

#include "common/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "common/status.h"
#include "common/text.h"

namespace lineal {

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

absl::Status FileError(std::string_view verb, const fs::path& path) {
  return FileError(verb, path, std::error_code(errno, std::generic_category()));
}

absl::Status FileError(std::string_view verb, const fs::path& path, std::error_code error) {
  return absl::ErrnoToStatus(error.value(),
                             absl::StrCat("Cannot ", verb, " ", ToUtf8(path.native())));
}

absl::StatusOr<Fd> Open(const fs::path& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.is_open()) return FileError("open", path);
  return fd;
}

absl::StatusOr<size_t> ReadUpTo(const Fd& fd, char* data, size_t size, const fs::path& path) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), data + done, size - done));
    if (count < 0) return FileError("read", path);
    if (count == 0) break;
    done += count;
  }
  return done;
}

absl::Status WriteAll(const Fd& fd, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd.get(), bytes.data(), bytes.size()));
    if (count < 0) return FileError("write", path);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t max_bytes) {
  LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(path, O_RDONLY));
  std::string bytes;
  char block[8192];
  while (bytes.size() < max_bytes) {
    const size_t wanted = std::min(sizeof block, max_bytes - bytes.size());
    LINEAL_ASSIGN_OR_RETURN(const size_t count, ReadUpTo(fd, block, wanted, path));
    bytes.append(block, count);
    if (count < wanted) break;
  }
  return bytes;
}

absl::Status WritePrivateFile(const fs::path& path, std::string_view bytes) {
  const fs::path draft = path.native() + ".new";
  unlink(draft.c_str());
  LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  LINEAL_RETURN_IF_ERROR(WriteAll(fd, bytes, draft));
  return Rename(draft, path);
}

absl::Status Sync(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(path, O_RDONLY));
  return fsync(fd.get()) == 0 ? absl::OkStatus() : FileError("sync", path);
}

absl::Status MakeFolders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return FileError("create", path, error);
}

absl::Status MakePrivateFolder(const fs::path& path) {
  LINEAL_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return FileError("create", path);
  return absl::OkStatus();
}

absl::Status Rename(const fs::path& from, const fs::path& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : FileError("move", from);
}

uintmax_t FreeBytes(const fs::path& path) {
  std::error_code ignored;
  const fs::space_info space = fs::space(path, ignored);
  return space.capacity == 0 ? UINTMAX_MAX : space.available;
}

void RemoveAll(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

absl::StatusOr<Fd> TryLock(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(Fd fd, Open(path, O_RDWR | O_CREAT));
  struct flock lock = {.l_type = F_WRLCK};
  if (fcntl(fd.get(), F_OFD_SETLK, &lock) == 0) return fd;
  if (errno != EAGAIN && errno != EACCES) return FileError("lock", path);
  return absl::AlreadyExistsError(absl::StrCat(path.native(), " is locked"));
}

bool IsLocked(const fs::path& path) {
  const absl::StatusOr<Fd> fd = Open(path, O_RDONLY);
  struct flock lock = {.l_type = F_WRLCK};
  return fd.ok() && fcntl(fd->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

fs::path ProgramFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  ABSL_PCHECK(getentropy(random.data(), bytes) == 0);
  return absl::BytesToHexString(random);
}

}  // namespace lineal

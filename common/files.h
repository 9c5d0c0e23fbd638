// Files and descriptors, with errors that name the path.
#ifndef LINEAL_COMMON_FILES_H_
#define LINEAL_COMMON_FILES_H_

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace lineal {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "Cannot VERB PATH: cause", from errno or from `error`.
absl::Status FileError(std::string_view verb, const fs::path& path);
absl::Status FileError(std::string_view verb, const fs::path& path, std::error_code error);

// Adds O_CLOEXEC.
absl::StatusOr<Fd> Open(const fs::path& path, int flags, mode_t mode = 0600);

// Reads until `size` bytes or the end, and returns the count.
absl::StatusOr<size_t> ReadUpTo(const Fd& fd, char* data, size_t size, const fs::path& path);

absl::Status WriteAll(const Fd& fd, std::string_view bytes, const fs::path& path);

// The first `max_bytes` at most.
absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t max_bytes = 1 << 20);

// Replaces a file in one step. Only its owner can read it.
absl::Status WritePrivateFile(const fs::path& path, std::string_view bytes);

// Makes a file, or a folder's list of names, durable.
absl::Status Sync(const fs::path& path);

absl::Status MakeFolders(const fs::path& path);

// Like MakeFolders, but only its owner can enter the last one if it is new.
absl::Status MakePrivateFolder(const fs::path& path);

absl::Status Rename(const fs::path& from, const fs::path& to);

// What this user may still write to the file system of `path`; unlimited if it does not say.
uintmax_t FreeBytes(const fs::path& path);

// Removes what it can.
void RemoveAll(const fs::path& path);

// An exclusive lock that lasts as long as the descriptor, or ALREADY_EXISTS if another holds it.
absl::StatusOr<Fd> TryLock(const fs::path& path);

// Asks without taking the lock.
bool IsLocked(const fs::path& path);

// The folder of the running program, where Lineal's other programs are.
fs::path ProgramFolder();

// Random bytes from the system, in hexadecimal.
std::string RandomHex(size_t bytes);

}  // namespace lineal

#endif  // LINEAL_COMMON_FILES_H_

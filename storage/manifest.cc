#include "storage/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "storage/hash_avx2.h"
#include "xxhash.h"

namespace lineal {
namespace {

// Small enough to be hashed while it is still in the CPU's cache.
constexpr size_t kHashBlockBytes = 128 << 10;

absl::Status TooManyFiles() {
  return Invalid("A checkpoint or a snapshot may hold at most ", kMaxFolderFiles, " files");
}

// Makes `path` a file or folder of its own, with the contents that it has or points to.
void Detach(const fs::path& path) {
  const fs::path copy = path.parent_path() / RandomHex(8);
  fs::copy(path, copy, fs::copy_options::recursive);
  fs::remove(path);
  fs::rename(copy, path);
}

// Throws fs::filesystem_error.
absl::Status SealInto(const fs::path& root, const std::string& folder,
                      std::vector<std::string>& paths) {
  fs::permissions(root / folder, fs::perms::owner_all, fs::perm_options::add);
  const std::vector<fs::path> children(fs::directory_iterator(root / folder), {});
  if (children.empty() && !folder.empty()) paths.push_back(folder);
  for (const fs::path& child : children) {
    if (paths.size() > kMaxFolderFiles) return TooManyFiles();
    const std::string path = folder + child.filename().native();
    const bool is_file = fs::is_regular_file(child);
    if (!is_file && !fs::is_directory(child)) {
      return Invalid("The checkpoint's ", ToUtf8(path), " is neither a file nor a folder");
    }
    if (fs::is_symlink(child) || (is_file && fs::hard_link_count(child) > 1)) Detach(child);
    if (is_file) {
      fs::permissions(child,
                      fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write,
                      fs::perm_options::remove);
      paths.push_back(path);
    } else {
      LINEAL_RETURN_IF_ERROR(SealInto(root, path + "/", paths));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) { XXH3_128bits_reset(state_.get()); }

void Hasher::Add(std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return AddToHashWithAvx2(state_.get(), bytes);
#endif
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Hasher::Finish() {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  XXH3_128bits_reset(state_.get());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

std::string DigestOf(const v1::Manifest& manifest) {
  Hasher hasher;
  for (const v1::Manifest::File& file : manifest.files()) {
    hasher.Add(absl::StrCat(file.path().size(), " ", file.path(), " ", file.size_bytes(), " ",
                            file.hash(), file.executable() ? " x\n" : "\n"));
  }
  return hasher.Finish();
}

absl::StatusOr<v1::Manifest> Describe(const fs::path& root, std::vector<std::string> paths) {
  if (paths.size() > kMaxFolderFiles) return TooManyFiles();
  std::ranges::sort(paths);
  v1::Manifest manifest;
  Hasher hasher;
  const auto block = std::make_unique_for_overwrite<char[]>(kHashBlockBytes);
  for (const std::string& path : paths) {
    if (!IsUtf8(path)) return Invalid("The file name ", ToUtf8(path), " is not UTF-8");
    v1::Manifest::File& file = *manifest.add_files();
    file.set_path(path);
    if (IsFolder(file)) continue;
    LINEAL_ASSIGN_OR_RETURN(const Fd fd, Open(root / path, O_RDONLY));
    struct stat info;
    if (fstat(fd.get(), &info) != 0) return FileError("read", root / path);
    file.set_executable((info.st_mode & S_IXUSR) != 0);
    for (size_t count = kHashBlockBytes; count == kHashBlockBytes;) {
      LINEAL_ASSIGN_OR_RETURN(count, ReadUpTo(fd, block.get(), kHashBlockBytes, path));
      hasher.Add({block.get(), count});
      file.set_size_bytes(file.size_bytes() + count);
    }
    file.set_hash(hasher.Finish());
  }
  manifest.set_digest(DigestOf(manifest));
  return manifest;
}

absl::StatusOr<v1::Manifest> Seal(const fs::path& root) {
  std::vector<std::string> paths;
  try {
    if (fs::is_symlink(root)) Detach(root);
    LINEAL_RETURN_IF_ERROR(SealInto(root, "", paths));
  } catch (const fs::filesystem_error& error) {
    return FileError("take over", error.path1(), error.code());
  }
  return Describe(root, std::move(paths));
}

absl::Status CheckManifest(const v1::Manifest& manifest) {
  if (static_cast<size_t>(manifest.files_size()) > kMaxFolderFiles) return TooManyFiles();
  std::string_view previous;
  for (const v1::Manifest::File& file : manifest.files()) {
    for (const std::string_view part : absl::StrSplit(absl::StripSuffix(file.path(), "/"), '/')) {
      if (part.empty() || part == "." || part == ".." || part.find('\0') != part.npos) {
        return Invalid("The path \"", file.path(), "\" does not stay inside its folder");
      }
    }
    if (file.path() <= previous || file.size_bytes() < 0) {
      return Invalid("The manifest's entry \"", file.path(), "\" is out of order or malformed");
    }
    previous = file.path();
  }
  if (manifest.digest() != DigestOf(manifest)) return Invalid("The manifest's digest is wrong");
  return absl::OkStatus();
}

absl::StatusOr<std::string> Stamp(const fs::path& root, const v1::Manifest& manifest) {
  Hasher hasher;
  for (const v1::Manifest::File& file : manifest.files()) {
    if (IsFolder(file)) continue;
    struct stat info;
    if (lstat((root / file.path()).c_str(), &info) != 0) return FileError("find", file.path());
    hasher.Add(absl::StrCat(info.st_dev, " ", info.st_ino, " ", info.st_size, " ",
                            info.st_mtim.tv_sec, " ", info.st_mtim.tv_nsec, "\n"));
  }
  return hasher.Finish();
}

absl::Status LinkFiles(const fs::path& from, const v1::Manifest& manifest, const fs::path& to) {
  LINEAL_RETURN_IF_ERROR(MakeFolders(to));
  for (const v1::Manifest::File& file : manifest.files()) {
    const fs::path target = to / file.path();
    LINEAL_RETURN_IF_ERROR(MakeFolders(target.parent_path()));
    if (!IsFolder(file) && link((from / file.path()).c_str(), target.c_str()) != 0) {
      return FileError("link", target);
    }
  }
  return absl::OkStatus();
}

}  // namespace lineal

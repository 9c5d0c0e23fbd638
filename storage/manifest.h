// Describing a folder by its contents.
#ifndef LINEAL_STORAGE_MANIFEST_H_
#define LINEAL_STORAGE_MANIFEST_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/files.h"
#include "lineal/v1/folder.pb.h"

struct XXH3_state_s;

namespace lineal {

inline constexpr size_t kMaxFolderFiles = 20'000;

// XXH3-128. It guards against damage, not against an attacker.
class Hasher {
 public:
  Hasher();
  void Add(std::string_view bytes);
  // In hexadecimal. The hasher starts over.
  std::string Finish();

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

inline bool IsFolder(const v1::Manifest::File& file) { return file.path().ends_with('/'); }

// The name of a folder with these files.
std::string DigestOf(const v1::Manifest& manifest);

// Reads the given files under `root`, following links. A path that ends in "/" is an empty folder.
absl::StatusOr<v1::Manifest> Describe(const fs::path& root, std::vector<std::string> paths);

// Makes a folder that a trial wrote self-contained and read-only, and describes it. Links are
// replaced by copies of what they point to.
absl::StatusOr<v1::Manifest> Seal(const fs::path& root);

// Checks that a manifest from elsewhere matches its digest and stays inside its folder.
absl::Status CheckManifest(const v1::Manifest& manifest);

// Equal stamps mean the very same files, not written to in between.
absl::StatusOr<std::string> Stamp(const fs::path& root, const v1::Manifest& manifest);

// Fills `to` with hard links to the files under `from`.
absl::Status LinkFiles(const fs::path& from, const v1::Manifest& manifest, const fs::path& to);

}  // namespace lineal

#endif  // LINEAL_STORAGE_MANIFEST_H_

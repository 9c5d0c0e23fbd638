// A folder as a stream of bytes, verified against its manifest at both ends.
#ifndef LINEAL_STORAGE_FOLDER_BYTES_H_
#define LINEAL_STORAGE_FOLDER_BYTES_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/manifest.h"

namespace lineal {

// Takes a chunk, whose bytes it may swap away. An error ends the reading.
using ChunkSink = absl::FunctionRef<absl::Status(std::string& chunk)>;

// Gives the next bytes, valid until the next call; empty at the end.
using ChunkSource = absl::FunctionRef<std::string_view()>;

// DATA_LOSS if a file differs from the manifest, before its last chunk is passed on.
absl::Status ReadFolder(const fs::path& root, const v1::Manifest& manifest, ChunkSink sink);

enum class Access { kReadOnly, kWritable };

// Checks the manifest first. DATA_LOSS if the bytes differ from it or end early. Never overwrites.
absl::Status WriteFolder(const fs::path& root, const v1::Manifest& manifest, Access access,
                         ChunkSource source);

// A writable copy.
absl::Status CopyFiles(const fs::path& from, const v1::Manifest& manifest, const fs::path& to);

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_BYTES_H_

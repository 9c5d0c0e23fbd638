// A folder as a stream of bytes, verified against its manifest at both ends.
#ifndef LINEAL_STORAGE_FOLDER_BYTES_H_
#define LINEAL_STORAGE_FOLDER_BYTES_H_

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/cord.h"
#include "storage/manifest.h"

namespace lineal {

// For each file, how many of its first bytes the receiver has. Empty is none of any.
using HeldBytes = std::span<const int64_t>;

// An error ends the reading.
using ChunkSink = absl::FunctionRef<absl::Status(absl::Cord chunk)>;

// Gives the next bytes; empty at the end.
using ChunkSource = absl::FunctionRef<absl::Cord()>;

// DATA_LOSS if a file is missing or differs from the manifest, before its last chunk is passed on.
absl::Status ReadFolder(const fs::path& root, const v1::Manifest& manifest, HeldBytes held,
                        ChunkSink sink);

// DATA_LOSS unless the files are as the manifest says.
absl::Status VerifyFile(const fs::path& root, const v1::Manifest::File& file);
absl::Status VerifyFolder(const fs::path& root, const v1::Manifest& manifest);

enum class Access { kReadOnly, kWritable };

// Checks the manifest first. DATA_LOSS if the bytes differ from it, and UNAVAILABLE if they end
// early. It only adds to the bytes that are held, and takes a file that is held whole on trust.
absl::Status WriteFolder(const fs::path& root, const v1::Manifest& manifest, HeldBytes held,
                         Access access, ChunkSource source);

// A writable copy.
absl::Status CopyFiles(const fs::path& from, const v1::Manifest& manifest, const fs::path& to);

}  // namespace lineal

#endif  // LINEAL_STORAGE_FOLDER_BYTES_H_

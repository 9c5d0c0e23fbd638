#ifndef LINEAL_SCHEDULER_SERVER_IDENTITY_H_
#define LINEAL_SCHEDULER_SERVER_IDENTITY_H_

#include "common/files.h"
#include "common/rpc.h"

namespace lineal {

// The certificates of a PEM file, without any key that it also holds.
absl::StatusOr<std::string> ReadCertificates(const fs::path& path);

// Reads PEM files, which may be one and the same, and checks that the key is the certificate's.
absl::StatusOr<Identity> ReadIdentity(const fs::path& certificates, const fs::path& key);

// The self-signed identity in a file, which is made if it is not there. It never expires.
absl::StatusOr<Identity> KeepIdentity(const fs::path& path);

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_SERVER_IDENTITY_H_

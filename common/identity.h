#ifndef LINEAL_COMMON_IDENTITY_H_
#define LINEAL_COMMON_IDENTITY_H_

#include <string>

#include "common/files.h"

namespace lineal {

// A server's certificates and key, in PEM.
struct Identity {
  std::string certificates;
  std::string key;
};

// The certificates of a PEM file, without any key that it also holds.
absl::StatusOr<std::string> ReadCertificates(const fs::path& path);

// Reads PEM files, which may be one and the same, and checks that the key is the certificate's.
absl::StatusOr<Identity> ReadIdentity(const fs::path& certificates, const fs::path& key);

// A self-signed one, which never expires.
absl::StatusOr<Identity> GenerateIdentity();

// The generated identity in a file, which is made if it is not there.
absl::StatusOr<Identity> KeepIdentity(const fs::path& path);

}  // namespace lineal

#endif  // LINEAL_COMMON_IDENTITY_H_

#ifndef LINEAL_STORAGE_BACKUP_H_
#define LINEAL_STORAGE_BACKUP_H_

#include <set>
#include <string>

#include "common/home.h"

namespace lineal {

// Makes `target`, which must not exist, a data folder with all that `home` held at one moment, but
// without its tokens. A scheduler may be running. It appears only once it is verified and durable.
// Damaged folders are left out, and the studies that they belong to are returned.
absl::StatusOr<std::set<std::string>> BackUp(const Home& home, const fs::path& target);

}  // namespace lineal

#endif  // LINEAL_STORAGE_BACKUP_H_

#ifndef LINEAL_STORAGE_SCHEMA_H_
#define LINEAL_STORAGE_SCHEMA_H_

#include <span>

#include "storage/sqlite.h"

namespace lineal {

// Entry i takes a database from version i to i + 1. A released entry never changes.
std::span<const char* const> Migrations();

// The database's version. One that `migrations` does not reach is an error.
absl::StatusOr<size_t> ReadVersion(Sqlite& db, std::span<const char* const> migrations);

// Sets up the one writing connection and brings the schema up to date, all of it or nothing.
// A database from a newer release is refused untouched.
absl::Status Migrate(Sqlite& db, std::span<const char* const> migrations);

}  // namespace lineal

#endif  // LINEAL_STORAGE_SCHEMA_H_

#ifndef LINEAL_STORAGE_SQLITE_H_
#define LINEAL_STORAGE_SQLITE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/files.h"
#include "google/protobuf/message_lite.h"

struct sqlite3;
struct sqlite3_stmt;

namespace lineal {

// One connection, for one thread at a time.
//
// Errors are sticky: after the first, statements do nothing and give no rows, and status() tells.
// So callers check once, at the end of a transaction.
class Sqlite {
 public:
  enum class Mode { kRead, kWrite };

  // The rows of a query. Only one of a given SQL text may be alive at a time.
  class Rows {
   public:
    Rows(const Rows&) = delete;
    ~Rows();

    // Moves to the next row; false at the end.
    bool Next();
    int64_t Int(int column) const;
    std::string Text(int column) const;

    template <typename Message>
    Message Parse(int column) const {
      Message message;
      ParseInto(column, message);
      return message;
    }

   private:
    friend class Sqlite;
    template <typename... Values>
    Rows(Sqlite& db, sqlite3_stmt* statement, const Values&... values)
        : db_(db), statement_(statement) {
      [[maybe_unused]] int index = 0;
      if (statement_ != nullptr) (Bind(++index, values), ...);
    }
    void Bind(int index, int64_t value);
    void Bind(int index, std::string_view text);
    void Bind(int index, const google::protobuf::MessageLite& message);
    void ParseInto(int column, google::protobuf::MessageLite& message) const;

    Sqlite& db_;
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<std::unique_ptr<Sqlite>> Open(const fs::path& path, Mode mode);
  ~Sqlite();

  // `sql` is a literal: its prepared form is kept under its address.
  template <typename... Values>
  Rows Query(const char* sql, const Values&... values) {
    return Rows(*this, Prepare(sql), values...);
  }

  template <typename... Values>
  void Run(const char* sql, const Values&... values) {
    for (Rows rows = Query(sql, values...); rows.Next();) {
    }
  }

  // The first column of the first row; 0 if there is none.
  template <typename... Values>
  int64_t Int(const char* sql, const Values&... values) {
    Rows rows = Query(sql, values...);
    return rows.Next() ? rows.Int(0) : 0;
  }

  // Any number of statements, without values.
  void RunScript(const std::string& sql);

  // Writes the database, as the open transaction sees it, to a new file.
  absl::Status CopyTo(const fs::path& path);

  // `PRAGMA user_version` as the main file has it. Unlike a query, this creates no log.
  uint32_t VersionInFile();

  // Closing will not move the log into the database.
  void KeepLog();

  // Undoes the open transaction, if any, and forgets its error.
  void RollBack();

  // RESOURCE_EXHAUSTED if the disk is full.
  const absl::Status& status() const { return status_; }

 private:
  explicit Sqlite(fs::path path) : path_(std::move(path)) {}
  sqlite3_stmt* Prepare(const char* sql);
  void Check(int code);

  const fs::path path_;
  sqlite3* db_ = nullptr;
  std::map<const char*, sqlite3_stmt*> statements_;
  absl::Status status_;
};

}  // namespace lineal

#endif  // LINEAL_STORAGE_SQLITE_H_

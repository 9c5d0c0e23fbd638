#include "storage/sqlite.h"

#include <endian.h>
#include <sqlite3.h>

#include "common/status.h"

namespace lineal {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

}  // namespace

Sqlite::Rows::~Rows() { sqlite3_reset(statement_); }

bool Sqlite::Rows::Next() {
  if (!db_.status_.ok()) return false;
  const int code = sqlite3_step(statement_);
  db_.Check(code);
  return code == SQLITE_ROW;
}

int64_t Sqlite::Rows::Int(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Sqlite::Rows::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement_, column));
}

void Sqlite::Rows::ParseInto(int column, google::protobuf::MessageLite& message) const {
  const void* bytes = sqlite3_column_blob(statement_, column);
  if (!message.ParseFromArray(bytes, sqlite3_column_bytes(statement_, column))) {
    db_.status_.Update(absl::DataLossError(absl::StrCat(db_.path_.native(), " is damaged")));
  }
}

void Sqlite::Rows::Bind(int index, int64_t value) {
  db_.Check(sqlite3_bind_int64(statement_, index, value));
}

void Sqlite::Rows::Bind(int index, std::string_view text) {
  db_.Check(sqlite3_bind_text64(statement_, index, text.empty() ? "" : text.data(), text.size(),
                                SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Sqlite::Rows::Bind(int index, const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  db_.Check(sqlite3_bind_blob64(statement_, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT));
}

absl::StatusOr<std::unique_ptr<Sqlite>> Sqlite::Open(const fs::path& path, Mode mode) {
  std::unique_ptr<Sqlite> db(new Sqlite(path));
  const int access =
      mode == Mode::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  db->Check(sqlite3_open_v2(path.c_str(), &db->db_, access | SQLITE_OPEN_NOMUTEX, nullptr));
  LINEAL_RETURN_IF_ERROR(db->status());
  sqlite3_busy_timeout(db->db_, kBusyTimeoutMs);
  return db;
}

Sqlite::~Sqlite() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(db_);
}

absl::Status Sqlite::CopyTo(const fs::path& path) {
  LINEAL_ASSIGN_OR_RETURN(const std::unique_ptr<Sqlite> copy, Open(path, Mode::kWrite));
  sqlite3_backup* const backup = sqlite3_backup_init(copy->db_, "main", db_, "main");
  if (backup == nullptr) {
    copy->Check(sqlite3_errcode(copy->db_));
  } else {
    copy->Check(sqlite3_backup_step(backup, -1));
    copy->Check(sqlite3_backup_finish(backup));
  }
  return copy->status();
}

uint32_t Sqlite::VersionInFile() {
  constexpr int kOffset = 60;
  sqlite3_file* file = nullptr;
  Check(sqlite3_file_control(db_, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file)));
  uint32_t version = 0;  // Also past the end of a new file.
  if (file != nullptr && file->pMethods != nullptr) {
    file->pMethods->xRead(file, &version, sizeof version, kOffset);
  }
  return be32toh(version);
}

void Sqlite::KeepLog() { sqlite3_db_config(db_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr); }

void Sqlite::RollBack() {
  status_ = absl::OkStatus();
  if (sqlite3_get_autocommit(db_) == 0) Run("ROLLBACK");
}

void Sqlite::RunScript(const std::string& sql) {
  if (status_.ok()) Check(sqlite3_exec(db_, sql.c_str(), nullptr, nullptr, nullptr));
}

sqlite3_stmt* Sqlite::Prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr && status_.ok()) {
    Check(sqlite3_prepare_v3(db_, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  }
  return statement;
}

void Sqlite::Check(int code) {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  const int cause = code == SQLITE_IOERR ? sqlite3_system_errno(db_) : 0;
  const bool full = code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  status_.Update(
      {full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
       absl::StrCat(path_.native(), ": ", full ? "the disk is full" : sqlite3_errmsg(db_))});
}

}  // namespace lineal

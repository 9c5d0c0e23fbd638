#include "storage/sqlite.h"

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
  status_.Update(absl::InternalError(absl::StrCat(path_.native(), ": ", sqlite3_errmsg(db_))));
}

}  // namespace lineal

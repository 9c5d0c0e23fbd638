#include "storage/schema.h"

#include "common/status.h"

namespace lineal {
namespace {

// Each `data` is the lineal.v1 message that its table is named after. Scores and points stay in
// these blobs, since SQLite would turn a NaN into NULL. Ids are never used again.
constexpr const char* kMigrations[] = {R"sql(
CREATE TABLE studies (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,
  request_id TEXT NOT NULL,
  data BLOB NOT NULL
) STRICT;

-- The fields of a Study that never change. They may be large, and the rest is written often.
CREATE TABLE jobs (
  study INTEGER PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
  data BLOB NOT NULL
) STRICT;

CREATE TABLE trials (
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  id INTEGER NOT NULL,
  segment INTEGER NOT NULL,  -- The newest.
  data BLOB NOT NULL,
  PRIMARY KEY (study, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE segments (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  trial INTEGER NOT NULL,
  start_step INTEGER NOT NULL,
  data BLOB NOT NULL
) STRICT;
CREATE INDEX segments_by_trial ON segments (study, trial, start_step);
CREATE INDEX segments_by_round ON segments (study, start_step);

CREATE TABLE decisions (
  id INTEGER PRIMARY KEY,
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  trial INTEGER NOT NULL,
  data BLOB NOT NULL
) STRICT;
CREATE INDEX decisions_by_study ON decisions (study);

CREATE TABLE attempts (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  segment INTEGER NOT NULL REFERENCES segments ON DELETE CASCADE,
  worker TEXT NOT NULL,
  -- 'running', 'committed', 'failed', which has no chunks, or 'retraining', which is in no history.
  state TEXT NOT NULL,
  last_step INTEGER NOT NULL,  -- How far its history goes; 0 before the first point.
  failure BLOB
) STRICT;
CREATE INDEX attempts_by_segment ON attempts (segment);

-- The `data` is a lineal.worker.v1.Session.
CREATE TABLE sessions (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

CREATE TABLE chunks (
  id INTEGER PRIMARY KEY,
  attempt INTEGER NOT NULL REFERENCES attempts ON DELETE CASCADE,
  name TEXT NOT NULL,
  first_step INTEGER NOT NULL,
  last_step INTEGER NOT NULL,
  histograms INTEGER NOT NULL,
  data BLOB NOT NULL  -- A Series.
) STRICT;
CREATE INDEX chunks_by_series ON chunks (attempt, name, last_step, first_step, histograms);

CREATE TABLE logs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  trial INTEGER NOT NULL,
  segment INTEGER,  -- The last that the trial had begun.
  unix_micros INTEGER NOT NULL,
  text TEXT NOT NULL
) STRICT;
CREATE INDEX logs_by_study ON logs (study);
CREATE INDEX logs_by_segment ON logs (segment);

-- The folders that each study needs.
CREATE TABLE holds (
  study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
  digest TEXT NOT NULL,
  fallback TEXT NOT NULL,  -- What it was trained from, which is needed until it is archived.
  PRIMARY KEY (study, digest)
) STRICT, WITHOUT ROWID;

-- Those of them that the archive has.
CREATE TABLE archived (digest TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
)sql"};

}  // namespace

std::span<const char* const> Migrations() { return kMigrations; }

absl::StatusOr<size_t> ReadVersion(Sqlite& db, std::span<const char* const> migrations) {
  size_t version = db.VersionInFile();
  if (version <= migrations.size()) version = db.Int("PRAGMA user_version");
  LINEAL_RETURN_IF_ERROR(db.status());
  if (version <= migrations.size()) return version;
  db.KeepLog();
  return Refused("The database has format ", version, ", but this Lineal knows only formats up to ",
                 migrations.size(), ". Use a newer release.");
}

absl::Status Migrate(Sqlite& db, std::span<const char* const> migrations) {
  LINEAL_ASSIGN_OR_RETURN(const size_t version, ReadVersion(db, migrations));
  if (version == 0) db.RunScript("PRAGMA auto_vacuum = INCREMENTAL");
  db.RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  if (version < migrations.size()) {
    db.RunScript("BEGIN IMMEDIATE");
    for (const char* migration : migrations.subspan(version)) db.RunScript(migration);
    db.RunScript(absl::StrCat("PRAGMA user_version = ", migrations.size(), "; COMMIT"));
  }
  return db.status();
}

}  // namespace lineal

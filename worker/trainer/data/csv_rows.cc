#include "worker/trainer/data/csv_rows.h"

#include <duckdb.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <format>
#include <stdexcept>
#include <system_error>

#include "worker/trainer/data/unicode.h"

namespace lineal::trainer {
namespace {

// The separator and the most cells in a row are judged from this many lines.
constexpr int64_t kSampleLines = 100;
// DuckDB takes 32 KiB for each.
constexpr int64_t kMaxColumns = 65536;
// DuckDB would silently drop all that follows a quote that is never closed. This blank last row
// makes it a fault.
constexpr std::string_view kLastRow = "\n\"\v\"\n";

// One of DuckDB's handles.
template <typename Handle, auto kDestroy>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { kDestroy(&handle); }

  Handle handle = {};
};

class Database {
 public:
  Database() {
    Owned<duckdb_config, duckdb_destroy_config> config;
    duckdb_create_config(&config.handle);
    duckdb_set_config(config.handle, "threads", "1");
    duckdb_set_config(config.handle, "autoinstall_known_extensions", "false");
    duckdb_set_config(config.handle, "autoload_known_extensions", "false");
    if (duckdb_open_ext(nullptr, &database_.handle, config.handle, nullptr) == DuckDBError ||
        duckdb_connect(database_.handle, &connection_.handle) == DuckDBError) {
      throw std::runtime_error("DuckDB does not start");
    }
  }

  // Calls `visit` with each row's texts, up to its first NULL.
  template <typename Visit>
  void Query(const std::string& sql, const Visit& visit) {
    Owned<duckdb_prepared_statement, duckdb_destroy_prepare> statement;
    Owned<duckdb_result, duckdb_destroy_result> result;
    if (duckdb_prepare(connection_.handle, sql.c_str(), &statement.handle) == DuckDBError) {
      throw std::runtime_error(duckdb_prepare_error(statement.handle));
    }
    duckdb_execute_prepared_streaming(statement.handle, &result.handle);
    while (duckdb_result_error(&result.handle) == nullptr) {
      Owned<duckdb_data_chunk, duckdb_destroy_data_chunk> chunk;
      chunk.handle = duckdb_stream_fetch_chunk(result.handle);
      if (chunk.handle == nullptr) break;
      VisitChunk(chunk.handle, visit);
    }
    if (const char* error = duckdb_result_error(&result.handle)) throw std::runtime_error(error);
  }

 private:
  template <typename Visit>
  static void VisitChunk(duckdb_data_chunk chunk, const Visit& visit) {
    std::vector<std::pair<const duckdb_string_t*, uint64_t*>> columns;
    for (idx_t i = 0; i < duckdb_data_chunk_get_column_count(chunk); ++i) {
      duckdb_vector column = duckdb_data_chunk_get_vector(chunk, i);
      columns.emplace_back(static_cast<const duckdb_string_t*>(duckdb_vector_get_data(column)),
                           duckdb_vector_get_validity(column));
    }
    CsvRow::Cells cells;
    for (idx_t row = 0; row < duckdb_data_chunk_get_size(chunk); ++row, cells.clear()) {
      for (const auto& [texts, validity] : columns) {
        if (!duckdb_validity_row_is_valid(validity, row)) break;
        const auto& text = texts[row].value;
        const bool inlined = text.inlined.length <= sizeof text.inlined.inlined;
        cells.emplace_back(inlined ? text.inlined.inlined : text.pointer.ptr, text.inlined.length);
      }
      visit(cells);
    }
  }

  Owned<duckdb_database, duckdb_close> database_;
  Owned<duckdb_connection, duckdb_disconnect> connection_;
};

int64_t LineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

// In UTF-8, with LF for every line end.
std::string ReadText(const DataFile& file) {
  const Text decoded = DecodeText(file);
  std::string text;
  text.reserve(decoded.bytes.size() + kLastRow.size());
  char previous = 0;
  for (const char c : decoded.bytes) {
    if (c != '\n' || previous != '\r') text.push_back(c == '\r' ? '\n' : c);
    previous = c;
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    file.Refuse(LineAt(text, zero),
                "has a zero byte, so this is not UTF-8 text. Save a workbook as CSV in UTF-8; IDX "
                "and .npy data need `trainer.labels`.");
  }
  if (const size_t invalid = FindInvalidUtf8(text); invalid != std::string::npos) {
    file.Refuse(LineAt(text, invalid),
                std::format("the byte {:#04x} is not UTF-8. Save the file as CSV in UTF-8.",
                            static_cast<unsigned char>(text[invalid])));
  }
  return text;
}

struct Dialect {
  char separator;
  int64_t columns;
};

// The separator is the one that most lines have outside quotes. DuckDB's own guess may skip rows
// that do not fit it.
Dialect FindDialect(std::string_view text) {
  struct Candidate {
    char separator;
    int64_t in_line = 0;
    int64_t most = 0;
    int64_t lines = 0;
  };
  // A file of semicolons may well have a decimal comma in each line, so the first wins a tie.
  Candidate candidates[] = {{'\t'}, {';'}, {','}, {'|'}};
  constexpr std::string_view kBeforeQuotes = "\t;,|\n \"";
  bool quoted = false;
  int64_t lines = 0;
  for (size_t i = 0; i < text.size() && lines < kSampleLines; ++i) {
    // Within a cell, as in 5" disk, a quote opens nothing.
    quoted ^= text[i] == '"' && (quoted || i == 0 || kBeforeQuotes.find(text[i - 1]) != text.npos);
    const bool ends = text[i] == '\n' && !quoted;
    lines += ends && i > 0 && text[i - 1] != '\n';
    for (Candidate& each : candidates) {
      if (ends) each.in_line = 0;
      if (quoted || text[i] != each.separator) continue;
      each.lines += ++each.in_line == 1;
      each.most = std::max(each.most, each.in_line);
    }
  }
  const Candidate& best = *std::ranges::max_element(candidates, {}, &Candidate::lines);
  // With some to spare, a row that is too long gets to say how long.
  return {best.separator, std::min(best.most + 8, kMaxColumns)};
}

// Short rows end in NULLs, and no cell is NULL, since none is a CR.
std::string ReadingQuery(int descriptor, const Dialect& dialect) {
  std::string columns;
  for (int64_t i = 0; i < dialect.columns; ++i) columns += std::format("c{}: 'VARCHAR', ", i);
  return std::format(
      R"(FROM read_csv('/proc/self/fd/{}', columns = {{{}}}, delim = '{}', quote = '"',
         escape = '"', new_line = '\n', header = false, auto_detect = false, parallel = false,
         null_padding = true, nullstr = chr(13), store_rejects = true))",
      descriptor, columns, dialect.separator);
}

void RefuseFirstFault(Database& database, const DataFile& file, std::string_view text,
                      const Dialect& dialect) {
  database.Query(
      "SELECT line_byte_position::VARCHAR, error_type::VARCHAR, error_message FROM reject_errors "
      "ORDER BY line LIMIT 1",
      [&](const CsvRow::Cells& fault) {
        // It counts from 1, and a row starts with the empty lines above it.
        const size_t offset = std::max(std::stoull(std::string(fault[0])), 1ULL) - 1;
        const int64_t line = LineAt(text, text.find_first_not_of('\n', offset));
        if (fault[1] == "UNQUOTED VALUE") {
          file.Refuse(line,
                      "a quote is never closed, or text follows the closing one. Within quotes, "
                      "write a quote twice.");
        }
        file.Refuse(line, fault[1] == "TOO MANY COLUMNS"
                              ? std::format("has more than {} values", dialect.columns)
                              : std::string(fault[2]));
      });
}

}  // namespace

void CsvRow::Add(std::string_view cell) { (joined_ += cell) += '\0'; }

CsvRow::Cells CsvRow::cells() const {
  Cells cells;
  for (size_t at = 0; at < joined_.size(); at += cells.back().size() + 1) {
    cells.emplace_back(&joined_[at]);
  }
  return cells;
}

CsvRows SplitCsv(const DataFile& file) {
  const std::string text = ReadText(file) += kLastRow;
  const Dialect dialect = FindDialect(text);
  // DuckDB reads only files, and would take the user's path for a pattern or a URL.
  const std::unique_ptr<FILE, int (*)(FILE*)> copy(fdopen(memfd_create("csv", MFD_CLOEXEC), "w"),
                                                   std::fclose);
  if (!copy || std::fputs(text.c_str(), copy.get()) == EOF || std::fflush(copy.get()) == EOF) {
    throw std::system_error(errno, std::generic_category(), "copying a CSV file into memory");
  }

  CsvRows result = {dialect.separator};
  // DuckDB numbers no rows and passes over empty lines, so this follows it through the text.
  std::string_view rest = text;
  int64_t line = 1;
  const auto next_line = [&] {
    rest.remove_prefix(rest.find('\n') + 1);
    ++line;
  };
  Database database;
  database.Query(ReadingQuery(fileno(copy.get()), dialect), [&](const CsvRow::Cells& cells) {
    if (cells.empty()) return;
    while (rest.starts_with('\n')) next_line();
    CsvRow row;
    row.line = line;
    next_line();
    bool blank = true;
    for (const std::string_view cell : cells) {
      for (auto count = std::ranges::count(cell, '\n'); count > 0; --count) next_line();
      const std::string normal = Normalize(cell);
      blank = blank && normal.empty();
      row.Add(normal);
    }
    if (!blank) result.rows.push_back(std::move(row));
  });
  RefuseFirstFault(database, file, text, dialect);
  return result;
}

}  // namespace lineal::trainer

#ifndef LINEAL_CLIENT_CLI_TABLE_H_
#define LINEAL_CLIENT_CLI_TABLE_H_

#include <cstdint>
#include <ostream>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/commands.h"
#include "common/params.h"

namespace lineal {

// Writes rows as they come, in constant memory. A row ends with the cell of its last column.
// Text stays text: it cannot become a terminal's escape code or a spreadsheet's formula.
class Table {
 public:
  Table(std::ostream& out, Format format, const std::vector<std::string>& columns);

  // Before the first cell. A name that is taken gets `prefix`.
  void AddColumn(std::string name, std::string_view prefix);

  Table& Null();
  Table& Int(int64_t value);
  Table& Number(double value);
  Table& Text(std::string_view text);
  Table& Json(std::string_view json);
  // A cell for each name.
  Table& Values(const Params& params, const std::vector<std::string>& names) {
    return Cells(Render(params, names));
  }

  // The two halves of Values, for cells that many rows share.
  std::vector<std::string> Render(const Params& params,
                                  const std::vector<std::string>& names) const;
  Table& Cells(const std::vector<std::string>& cells);

  void Finish();

 private:
  std::string RenderText(std::string_view text) const;
  Table& Cell(std::string_view text);
  void WriteHeader();
  void Flush();

  std::ostream& out_;
  const Format format_;
  std::vector<std::string> columns_;
  std::set<std::string> taken_;
  std::vector<std::string> json_keys_;
  size_t column_ = 0;
  int64_t rows_ = 0;
  std::string buffer_;
  // For aligned output: the cells that wait to be measured, and the widths so far.
  std::vector<std::string> cells_;
  std::vector<size_t> widths_;
};

// `text` on one line, without control characters.
std::string Printable(std::string_view text);

// `text` with its newlines and tabs, but without escape codes or other control characters.
std::string PrintableLines(std::string_view text);

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_TABLE_H_

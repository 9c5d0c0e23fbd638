#ifndef LINEAL_CLIENT_CLI_HISTORY_TABLE_H_
#define LINEAL_CLIENT_CLI_HISTORY_TABLE_H_

#include <map>
#include <string>
#include <vector>

#include "client/cli/table.h"
#include "lineal/v1/study_service.pb.h"

namespace lineal {

// Prints the stream of ReadHistory, which comes by metric, as a row for each step.
class HistoryTable {
 public:
  HistoryTable(std::ostream& out, Format format, const v1::ReadHistoryRequest& request,
               const v1::ReadHistoryResponse& header);

  void Add(const v1::ReadHistoryResponse& part);
  void Finish() { table_.Finish(); }

 private:
  Table table_;
  // A thinned history has rows only where a point was kept.
  const bool skip_empty_rows_;
  const std::vector<std::string> params_;
  std::map<std::string, size_t> metric_columns_;
};

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_HISTORY_TABLE_H_

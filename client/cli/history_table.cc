#include "client/cli/history_table.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "common/series.h"
#include "common/text.h"

namespace lineal {
namespace {

// Hundreds of columns that would drown the rest on a screen.
bool IsPerLayer(std::string_view name) {
  return name.starts_with("grad_norm/") || name.starts_with("weight_norm/") ||
         name.starts_with("grad_nonfinite/");
}

std::string ToJson(const v1::Histogram& histogram) {
  const auto number = [](std::string* out, double value) {
    out->append(std::isfinite(value) ? ExactText(value) : JsonString(ExactText(value)));
  };
  return absl::StrCat("{\"edges\":[", absl::StrJoin(histogram.edges(), ",", number),
                      "],\"counts\":[", absl::StrJoin(histogram.counts(), ",", number), "]}");
}

struct Cursor {
  bool IsAt(int64_t step) const {
    return series != nullptr && index < PointCount(*series) && StepAt(*series, index) == step;
  }

  const v1::Series* series = nullptr;
  int index = 0;
};

}  // namespace

HistoryTable::HistoryTable(std::ostream& out, Format format, const v1::ReadHistoryRequest& request,
                           const v1::ReadHistoryResponse& header)
    : table_(out, format, {"step", "trial"}),
      skip_empty_rows_(request.max_points() > 0),
      params_(header.param_names().begin(), header.param_names().end()) {
  for (const std::string& name : params_) table_.AddColumn(name, "param.");
  for (const std::string& name : header.metric_names()) {
    if (format == Format::kTable && request.metrics().empty() && IsPerLayer(name)) continue;
    metric_columns_.emplace(name, metric_columns_.size());
    table_.AddColumn(name, "metric.");
  }
}

void HistoryTable::Add(const v1::ReadHistoryResponse& part) {
  std::vector<Cursor> cursors(metric_columns_.size());
  for (const v1::Series& series : part.series()) {
    const auto column = metric_columns_.find(series.name());
    if (column != metric_columns_.end()) cursors[column->second].series = &series;
  }
  const std::vector<std::string> params = table_.Render(part.segment().params(), params_);
  for (int64_t step = part.first_step(); step <= part.last_step(); ++step) {
    const auto has_point = [&](const Cursor& cursor) { return cursor.IsAt(step); };
    if (skip_empty_rows_ && std::ranges::none_of(cursors, has_point)) continue;
    table_.Int(step).Int(part.segment().trial()).Cells(params);
    for (Cursor& cursor : cursors) {
      if (!has_point(cursor)) {
        table_.Null();
      } else if (cursor.series->values().empty()) {
        table_.Json(ToJson(cursor.series->histograms(cursor.index++)));
      } else {
        table_.Number(cursor.series->values(cursor.index++));
      }
    }
  }
}

}  // namespace lineal

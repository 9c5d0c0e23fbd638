#ifndef LINEAL_WORKER_TRAINER_DATA_CSV_CELLS_H_
#define LINEAL_WORKER_TRAINER_DATA_CSV_CELLS_H_

// What the text of one cell means.

#include <optional>
#include <string>
#include <string_view>

namespace lineal::trainer {

bool IsMissing(std::string_view cell);

// A plain, finite number, with a decimal point or a decimal comma.
std::optional<double> ToNumber(std::string_view cell);

// Also true of numbers that are not plain, such as "1,200.50", "$5" and "12 %". They must not
// pass for categories.
bool LooksLikeNumber(std::string_view cell);

// For a message.
std::string Quote(std::string_view cell);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CSV_CELLS_H_

#ifndef LINEAL_WORKER_TRAINER_DATA_TABLE_H_
#define LINEAL_WORKER_TRAINER_DATA_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lineal::trainer {

// Beyond this many classes or categories, under two examples of each are taken for a mistake.
inline constexpr size_t kPlausibleClasses = 20;

struct ElementType {
  // As NumPy writes it, such as "<f4".
  std::string_view name;
  int64_t size;
  void (*decode)(const char* bytes, int64_t count, double* values);
};

// Null if there is none of that name.
const ElementType* FindElementType(std::string_view name);

// Numbers as a file holds them, one example after the other.
struct Array {
  int64_t width() const {
    return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }
  bool is_bytes() const { return type->name == "|u1"; }
  void Decode(int64_t first, int64_t count, double* values) const {
    type->decode(data + first * type->size, count, values);
  }

  std::shared_ptr<const void> owner;
  const char* data = nullptr;
  const ElementType* type = nullptr;
  int64_t rows = 0;
  // Of one example.
  std::vector<int64_t> shape;
};

// Of a CSV file.
struct Column {
  std::string name;
  // With each value's index. A column of numbers has none.
  std::map<std::string, int64_t> categories;
  bool has_missing = false;
  // It has no value in the training file, and so gives no input.
  bool is_empty = false;
};

// A number, or a class's name.
using Target = std::variant<double, std::string>;

struct Table {
  Array inputs;
  std::vector<Column> columns;
  std::vector<Target> targets;
  // What a message calls them.
  std::string target_name = "the target";
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_TABLE_H_

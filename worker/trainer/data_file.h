#ifndef LINEAL_WORKER_TRAINER_DATA_FILE_H_
#define LINEAL_WORKER_TRAINER_DATA_FILE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct gzFile_s;

namespace lineal::trainer {

// A number, or a class's name.
using Target = std::variant<double, std::string>;

// Examples as a file holds them. The inputs are in `bytes` or in `numbers`, row after row.
struct Table {
  int64_t width = 0;
  // The inputs' names, if the file has any.
  std::vector<std::string> columns;
  std::string bytes;
  std::vector<double> numbers;
  std::vector<Target> targets;
};

// A data file, gzipped or not. Every fault is an InvalidJob that names the file.
class DataFile {
 public:
  explicit DataFile(std::string path);

  // Returns fewer bytes only at the end of the file.
  std::string Read(size_t size = std::numeric_limits<size_t>::max());

  [[noreturn]] void Refuse(const std::string& cause) const;

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_FILE_H_

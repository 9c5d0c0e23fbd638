#ifndef LINEAL_WORKER_TRAINER_DATA_DATA_FILE_H_
#define LINEAL_WORKER_TRAINER_DATA_DATA_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace lineal::trainer {

// A file's contents. They are memory-mapped, so that all slots of a machine share them, unless the
// file is gzipped. Every fault is an InvalidJob that names the file.
class DataFile {
 public:
  explicit DataFile(std::string path);

  std::string_view bytes() const { return bytes_; }
  // Keeps the bytes alive.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  [[noreturn]] void Refuse(const std::string& cause) const;
  [[noreturn]] void Refuse(int64_t line, const std::string& cause) const;
  // Writes to the trial's log.
  void Note(int64_t line, const std::string& remark) const;

 private:
  void Map();
  void Inflate();

  std::string path_;
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
};

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_DATA_FILE_H_

#include "worker/trainer/data_file.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "worker/trainer/job.h"

namespace lineal::trainer {

DataFile::DataFile(std::string path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
  if (!file_) Refuse(std::strerror(errno));
}

std::string DataFile::Read(size_t size) {
  constexpr size_t kChunkBytes = 1 << 20;
  // `size` may come from a damaged header, and pages cost nothing until they are written.
  constexpr size_t kMaxReservedBytes = 256 << 20;
  std::string bytes;
  bytes.reserve(std::min(size, kMaxReservedBytes));
  while (bytes.size() < size && !gzeof(file_.get())) {
    const size_t start = bytes.size();
    bytes.resize(start + std::min(kChunkBytes, size - start));
    const int count = gzread(file_.get(), &bytes[start], bytes.size() - start);
    int error = Z_OK;
    const char* message = gzerror(file_.get(), &error);
    if (error != Z_OK) throw InvalidJob(message);  // It starts with the path.
    bytes.resize(start + count);
  }
  return bytes;
}

void DataFile::Refuse(const std::string& cause) const { throw InvalidJob(path_ + ": " + cause); }

}  // namespace lineal::trainer

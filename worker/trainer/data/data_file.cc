#include "worker/trainer/data/data_file.h"

#include <sys/mman.h>
#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <format>
#include <new>
#include <utility>

#include "worker/trainer/job.h"

namespace lineal::trainer {

DataFile::DataFile(std::string path) : path_(std::move(path)) {
  Map();
  if (bytes_.starts_with("\x1F\x8B")) Inflate();
}

void DataFile::Map() {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path_.c_str(), "rbe"), std::fclose);
  if (!file) Refuse(std::strerror(errno));
  const size_t size = std::filesystem::file_size(path_);
  if (size == 0) return;
  void* const data = mmap(nullptr, size, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  owner_ = std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); });
  bytes_ = {static_cast<const char*>(data), size};
}

void DataFile::Inflate() {
  constexpr size_t kChunkBytes = 1 << 20;
  const std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file(gzopen(path_.c_str(), "rb"), gzclose);
  if (!file) Refuse(std::strerror(errno));
  const auto bytes = std::make_shared<std::string>();
  bytes->reserve(4 * bytes_.size());  // Pages cost nothing until they are written.
  while (!gzeof(file.get())) {
    const size_t start = bytes->size();
    bytes->resize(start + kChunkBytes);
    const int count = gzread(file.get(), &(*bytes)[start], kChunkBytes);
    int error = Z_OK;
    const char* message = gzerror(file.get(), &error);
    if (error != Z_OK) throw InvalidJob(message);  // It starts with the path.
    bytes->resize(start + count);
  }
  bytes_ = *bytes;
  owner_ = bytes;
}

void DataFile::Refuse(const std::string& cause) const { throw InvalidJob(path_ + ": " + cause); }

void DataFile::Refuse(int64_t line, const std::string& cause) const {
  Refuse(std::format("line {}: {}", line, cause));
}

void DataFile::Note(int64_t line, const std::string& remark) const {
  std::fputs(std::format("{}: line {}: {}\n", path_, line, remark).c_str(), stderr);
}

}  // namespace lineal::trainer

// The trainer's files. Each is read, or refused with InvalidJob.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <format>
#include <functional>

#include "tests/fuzz/target.h"
#include "worker/trainer/checkpoint_files.h"
#include "worker/trainer/data/array_files.h"
#include "worker/trainer/data/corpus.h"
#include "worker/trainer/data/csv.h"

extern "C" {
void __asan_poison_memory_region(const void* address, size_t size);
void __asan_unpoison_memory_region(const void* address, size_t size);
}

namespace lineal::fuzz {
namespace {

using namespace trainer;

void Read(std::string_view input, const std::function<void(const std::string& path)>& read) {
  static const int fd = memfd_create("input", 0);
  Require(ftruncate(fd, 0) == 0 && pwrite(fd, input.data(), input.size(), 0) == std::ssize(input));
  try {
    read(std::format("/proc/self/fd/{}", fd));
  } catch (const InvalidJob& refusal) {
    Require(*refusal.what() != '\0');
  }
}

// AddressSanitizer does not know where a mapped file ends within its last page.
class GuardedFile : public DataFile {
 public:
  explicit GuardedFile(const std::string& path)
      : DataFile(path),
        rest_(bytes().size() == std::filesystem::file_size(path) ? -bytes().size() % 4096 : 0) {
    __asan_poison_memory_region(bytes().end(), rest_);
  }
  ~GuardedFile() { __asan_unpoison_memory_region(bytes().end(), rest_); }

 private:
  size_t rest_;
};

std::vector<double> Values(const Array& array) {
  std::vector<double> values(array.rows * array.width());
  array.Decode(0, std::ssize(values), values.data());
  return values;
}

// .npy and IDX.
LINEAL_FUZZ(array) {
  Read(input, [](const std::string& path) {
    const GuardedFile file(path);
    for (const double value : Values(ReadArray(file))) Require(std::isfinite(value));
  });
}

LINEAL_FUZZ(corpus) {
  Read(input, [](const std::string& path) {
    constexpr int kContext = 2;
    const Corpus corpus = LoadCorpus({.data = path, .validation_fraction = 0.3}, kContext);
    for (const Split* split : {&corpus.training, &corpus.validation}) {
      const int64_t last[] = {std::ssize(split->rows) - 1};
      int64_t tokens[2 * kContext];
      corpus.Gather(*split, last, tokens, tokens + kContext);
      for (const int64_t token : tokens) Require(token >= 0 && token < corpus.vocabulary);
    }
  });
}

LINEAL_FUZZ(csv) {
  Read(input, [&](const std::string& path) {
    const DataSettings settings = {
        .data = path, .target = "y", .regression = input.size() % 2 == 0};
    const Table table = ReadCsv(path, settings, nullptr);
    Require(table.inputs.rows == std::ssize(table.targets));
    // As its own validation file, it has the same columns.
    Require(Values(ReadCsv(path, settings, &table).inputs).size() == Values(table.inputs).size());
  });
}

LINEAL_FUZZ(safetensors) {
  Read(input, [](const std::string& path) {
    const GuardedFile file(path);
    Metadata metadata;
    for (const auto& [name, array] : ReadSafetensors(file, metadata)) {
      Require(array.bytes.begin() >= file.bytes().begin() &&
              array.bytes.end() <= file.bytes().end());
    }
  });
}

}  // namespace
}  // namespace lineal::fuzz

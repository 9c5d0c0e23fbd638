#ifndef LINEAL_WORKER_TRAINER_DATA_CORPUS_H_
#define LINEAL_WORKER_TRAINER_DATA_CORPUS_H_

#include <cstdint>
#include <span>
#include <string>

#include "worker/trainer/data/split.h"
#include "worker/trainer/job.h"

namespace lineal::trainer {

// Tokens, cut into windows. Each window's targets are its inputs, one token further on.
struct Corpus {
  // Both are [examples, context].
  void Gather(const Split& split, std::span<const int64_t> examples, int64_t* inputs,
              int64_t* targets) const;

  Split training;
  Split validation;
  int64_t context = 0;
  // A multiple of 8.
  int64_t vocabulary = 0;
  // JSON.
  std::string description;
};

// Reads the bytes of a text file or of a folder's text files, or the token ids of an .npy file.
// Throws InvalidJob.
Corpus LoadCorpus(const DataSettings& settings, int64_t context);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_CORPUS_H_

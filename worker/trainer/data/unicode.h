#ifndef LINEAL_WORKER_TRAINER_DATA_UNICODE_H_
#define LINEAL_WORKER_TRAINER_DATA_UNICODE_H_

#include <memory>
#include <string>
#include <string_view>

#include "worker/trainer/data/data_file.h"

namespace lineal::trainer {

struct Text {
  std::shared_ptr<const void> owner;
  std::string_view bytes;
};

// Without its byte-order mark, and in UTF-8 if the mark names another encoding. Only that copies.
Text DecodeText(const DataFile& file);

// The offset of the first byte that is not UTF-8, or npos.
size_t FindInvalidUtf8(std::string_view text);

// The one spelling of texts that differ only in how Unicode writes them: composed, of ordinary
// width, with ordinary spaces, and with nothing invisible at either end. Unlike NFKC, it keeps
// "10²" apart from "102".
std::string Normalize(std::string_view text);

// Equal for texts that differ only in case, invisible characters or variants of a character.
std::string Fold(std::string_view text);

}  // namespace lineal::trainer

#endif  // LINEAL_WORKER_TRAINER_DATA_UNICODE_H_

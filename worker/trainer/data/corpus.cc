#include "worker/trainer/data/corpus.h"

#include <algorithm>
#include <filesystem>
#include <format>
#include <set>

#include "worker/trainer/data/array_files.h"
#include "worker/trainer/data/unicode.h"

namespace lineal::trainer {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kByteValues = 256;
constexpr int64_t kMaxVocabulary = 1 << 22;

bool IsBinary(const Text& text) {
  return text.bytes.substr(0, 4096).find('\0') != std::string_view::npos;
}

Array AsTokens(std::shared_ptr<const void> owner, std::string_view text) {
  return {std::move(owner), std::to_address(text.begin()), FindElementType("|u1"),
          std::ssize(text)};
}

// A file that has several names, through links, is read once.
Array ReadFolder(const fs::path& folder) {
  std::set<fs::path> names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file()) names.insert(entry.path());
  }
  const auto text = std::make_shared<std::string>();
  std::set<fs::path> seen;
  for (const fs::path& name : names) {
    if (!seen.insert(fs::canonical(name)).second) continue;
    if (const Text part = DecodeText(DataFile(name)); !IsBinary(part)) *text += part.bytes;
  }
  return AsTokens(text, *text);
}

// Raises `vocabulary` to cover the tokens.
Array ReadTokens(const std::string& path, int64_t& vocabulary) {
  if (fs::is_directory(path)) {
    vocabulary = std::max(vocabulary, kByteValues);
    return ReadFolder(path);
  }
  const DataFile file(path);
  if (!IsNpy(file)) {
    const Text text = DecodeText(file);
    if (IsBinary(text)) file.Refuse("is neither UTF-8 text nor an .npy file of token ids");
    vocabulary = std::max(vocabulary, kByteValues);
    return AsTokens(text.owner, text.bytes);
  }
  Array tokens = ReadArray(file);
  if (tokens.type->name[1] == 'f' || !tokens.shape.empty()) {
    file.Refuse("must hold token ids: integers, in one dimension");
  }
  std::vector<double> ids(4096);
  for (int64_t first = 0; first < tokens.rows; first += std::ssize(ids)) {
    ids.resize(std::min(std::ssize(ids), tokens.rows - first));
    tokens.Decode(first, std::ssize(ids), ids.data());
    const auto [low, high] = std::ranges::minmax(ids);
    if (low < 0 || high >= kMaxVocabulary) {
      file.Refuse(std::format("has the token id {}, outside 0 to {}", low < 0 ? low : high,
                              kMaxVocabulary - 1));
    }
    vocabulary = std::max(vocabulary, static_cast<int64_t>(high) + 1);
  }
  return tokens;
}

}  // namespace

void Corpus::Gather(const Split& split, std::span<const int64_t> examples, int64_t* inputs,
                    int64_t* targets) const {
  std::vector<double> window(context + 1);
  for (const int64_t example : examples) {
    split.inputs.Decode(split.rows[example] * context, context + 1, window.data());
    inputs = std::copy_n(window.begin(), context, inputs);
    targets = std::copy_n(window.begin() + 1, context, targets);
  }
}

Corpus LoadCorpus(const DataSettings& settings, int64_t context) {
  Corpus corpus = {.context = context};
  const auto read = [&](const std::string& path) {
    Array tokens = ReadTokens(path, corpus.vocabulary);
    if (tokens.rows <= context) {
      throw InvalidJob(std::format("{}: has {} tokens, and one window takes {}", path, tokens.rows,
                                   context + 1));
    }
    return tokens;
  };
  corpus.training.inputs = read(settings.data);
  corpus.validation.inputs =
      settings.validation_data.empty() ? corpus.training.inputs : read(settings.validation_data);
  ChooseRows(settings, (corpus.training.inputs.rows - 1) / context,
             (corpus.validation.inputs.rows - 1) / context, corpus.training, corpus.validation);
  corpus.vocabulary = (corpus.vocabulary + 7) / 8 * 8;
  corpus.description =
      std::format("{{\"vocabulary\": {}, \"context\": {}}}\n", corpus.vocabulary, context);
  return corpus;
}

}  // namespace lineal::trainer

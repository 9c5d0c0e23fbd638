#include "worker/trainer/checkpoint_files.h"

#include <bit>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

namespace lineal::trainer {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

void Write(const std::filesystem::path& path, const std::vector<std::string_view>& parts) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "writing " + path.string());
}

}  // namespace

void WriteText(const std::filesystem::path& path, std::string_view text) { Write(path, {text}); }

void WriteSafetensors(const std::filesystem::path& path, const StoredArrays& arrays,
                      const Metadata& metadata) {
  json header = {{"__metadata__", metadata}};
  std::vector<std::string_view> parts;
  size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    const size_t end = offset + array.bytes.size();
    header[name] = {{"dtype", array.type}, {"shape", array.shape}, {"data_offsets", {offset, end}}};
    parts.push_back(array.bytes);
    offset = end;
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');  // Aligns the data.
  const uint64_t size = text.size();
  parts.insert(parts.begin(), {{reinterpret_cast<const char*>(&size), sizeof size}, text});
  Write(path, parts);
}

StoredArrays ReadSafetensors(const DataFile& file, Metadata& metadata) {
  constexpr char kDamaged[] = "is not a safetensors file, or is cut short";
  std::string_view rest = file.bytes();
  uint64_t size = 0;
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
  if (size > rest.size()) file.Refuse(kDamaged);
  StoredArrays arrays;
  try {
    const json header = json::parse(rest.substr(0, size));
    rest.remove_prefix(size);
    metadata = header.value("__metadata__", Metadata());
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto [start, end] = entry.at("data_offsets").get<std::pair<size_t, size_t>>();
      if (start > end || end > rest.size()) file.Refuse(kDamaged);
      arrays[name] = {entry.at("dtype"), entry.at("shape"), rest.substr(start, end - start)};
    }
  } catch (const json::exception&) {
    file.Refuse(kDamaged);
  }
  return arrays;
}

}  // namespace lineal::trainer

#include "worker/trainer/checkpoint_files.h"

#include <bit>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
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

void WriteSafetensors(const std::filesystem::path& path, const std::vector<NamedArray>& arrays,
                      const Metadata& metadata) {
  json header = {{"__metadata__", metadata}};
  std::vector<std::string_view> parts;
  size_t offset = 0;
  for (const NamedArray& array : arrays) {
    const size_t size = array.values.size_bytes();
    header[array.name] = {
        {"dtype", "F32"}, {"shape", array.shape}, {"data_offsets", {offset, offset + size}}};
    parts.emplace_back(reinterpret_cast<const char*>(array.values.data()), size);
    offset += size;
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');  // Aligns the data.
  const uint64_t size = text.size();
  parts.insert(parts.begin(), {{reinterpret_cast<const char*>(&size), sizeof size}, text});
  Write(path, parts);
}

Metadata ReadSafetensors(const std::filesystem::path& path, const std::vector<NamedArray>& arrays) {
  std::ifstream file(path, std::ios::binary);
  const auto read = [&](void* data, size_t size) {
    if (!file.read(static_cast<char*>(data), size)) {
      throw std::runtime_error(path.string() + " is missing or cut short");
    }
  };
  uint64_t size = 0;
  read(&size, sizeof size);
  std::string text(size, ' ');
  read(text.data(), size);
  const json header = json::parse(text);
  for (const NamedArray& array : arrays) {
    const json entry = header.value(array.name, json::object());
    if (entry.value("dtype", "") != "F32" || entry.at("shape") != json(array.shape)) {
      throw std::runtime_error(path.string() + " has no " + array.name + " of the shape " +
                               json(array.shape).dump() + ". Has the data changed?");
    }
    file.seekg(sizeof size + size + entry.at("data_offsets").at(0).get<size_t>());
    read(array.values.data(), array.values.size_bytes());
  }
  return header.value("__metadata__", Metadata());
}

}  // namespace lineal::trainer

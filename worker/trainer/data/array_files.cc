#include "worker/trainer/data/array_files.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <map>

namespace lineal::trainer {
namespace {

struct Header {
  const ElementType* type = nullptr;
  std::vector<int64_t> shape;
};

std::string_view Take(const DataFile& file, std::string_view& rest, size_t size) {
  if (rest.size() < size) file.Refuse("ends within its header");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

int64_t TakeNumber(const DataFile& file, std::string_view& rest, std::string_view type_name) {
  const ElementType* type = FindElementType(type_name);
  double value = 0;
  type->decode(&Take(file, rest, type->size).front(), 1, &value);
  return static_cast<int64_t>(value);
}

Header ReadIdxHeader(const DataFile& file, std::string_view& rest) {
  static const std::map<char, std::string_view> kTypes = {
      {0x08, "|u1"}, {0x09, "|i1"}, {0x0B, ">i2"}, {0x0C, ">i4"}, {0x0D, ">f4"}, {0x0E, ">f8"}};
  if (rest.size() < 4 || rest[0] != 0 || rest[1] != 0 || !kTypes.contains(rest[2])) {
    file.Refuse("is not an IDX file or an .npy file. For CSV data, leave out `trainer.labels`.");
  }
  const std::string_view magic = Take(file, rest, 4);
  Header header = {FindElementType(kTypes.at(magic[2]))};
  for (int axis = 0; axis < magic[3]; ++axis) header.shape.push_back(TakeNumber(file, rest, ">i4"));
  return header;
}

// The header is like {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
Header ReadNpyHeader(const DataFile& file, std::string_view& rest) {
  const char version = Take(file, rest, 8)[6];
  const std::string_view text =
      Take(file, rest, TakeNumber(file, rest, version == 1 ? "<u2" : "<u4"));
  const auto field = [&](std::string_view start, char end) {
    const size_t at = text.find(start);
    const std::string_view tail = at == text.npos ? "" : text.substr(at + start.size());
    return tail.substr(0, tail.find(end));
  };
  const std::string_view type = field("'descr': '", '\'');
  Header header = {FindElementType(type)};
  if (header.type == nullptr) {
    file.Refuse(std::format("has the type \"{}\". Save integers, float32 or float64.", type));
  }
  if (field("'fortran_order': ", ',') != "False") {
    file.Refuse("is in Fortran order. Save `numpy.ascontiguousarray` of it.");
  }
  for (std::string_view sizes = field("'shape': (", ')'); !sizes.empty();) {
    std::from_chars(sizes.begin(), sizes.end(), header.shape.emplace_back(-1));
    sizes.remove_prefix(std::min(sizes.find_first_not_of(", ", sizes.find(',')), sizes.size()));
  }
  return header;
}

void CheckFinite(const DataFile& file, const Array& array) {
  std::vector<double> values(array.width());
  for (int64_t row = 0; row < array.rows; ++row) {
    array.Decode(row * std::ssize(values), std::ssize(values), values.data());
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
      file.Refuse(std::format("example {} holds a value that is not finite", row + 1));
    }
  }
}

}  // namespace

bool IsNpy(const DataFile& file) { return file.bytes().starts_with("\x93NUMPY"); }

Array ReadArray(const DataFile& file) {
  std::string_view rest = file.bytes();
  const Header header = IsNpy(file) ? ReadNpyHeader(file, rest) : ReadIdxHeader(file, rest);
  int64_t size = header.type->size;
  for (const int64_t length : header.shape) {
    if (length < 0 || __builtin_mul_overflow(size, length, &size)) {
      file.Refuse("has a damaged header");
    }
  }
  if (size == 0 || header.shape.empty()) file.Refuse("holds no examples");
  if (std::ssize(rest) != size) {
    file.Refuse(std::format("does not hold the {} bytes of data that its header states", size));
  }
  Array array = {.owner = file.owner(),
                 .data = &rest.front(),
                 .type = header.type,
                 .rows = header.shape.front(),
                 .shape = {header.shape.begin() + 1, header.shape.end()}};
  if (array.type->name[1] == 'f') CheckFinite(file, array);
  return array;
}

}  // namespace lineal::trainer

#include "worker/trainer/tensor_files.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <cstdio>

#include "worker/trainer/job.h"

namespace lineal::trainer {
namespace {

using StoredType = std::pair<std::string_view, at::ScalarType>;
constexpr StoredType kStoredTypes[] = {
    {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble},
    {"I64", at::kLong},  {"I32", at::kInt},  {"I16", at::kShort},     {"I8", at::kChar},
    {"U8", at::kByte},   {"BOOL", at::kBool}};

}  // namespace

void SaveTensors(const std::filesystem::path& path, const NamedTensors& tensors,
                 const Metadata& metadata) {
  std::vector<at::Tensor> copies;
  StoredArrays arrays;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor& host = copies.emplace_back(tensor.contiguous().cpu());
    const auto* type = std::ranges::find(kStoredTypes, host.scalar_type(), &StoredType::second);
    if (type == std::end(kStoredTypes))
      throw InvalidJob("safetensors cannot hold the type of " + name);
    arrays[name] = {std::string(type->first),
                    host.sizes().vec(),
                    {static_cast<const char*>(host.const_data_ptr()), host.nbytes()}};
  }
  WriteSafetensors(path, arrays, metadata);
}

Metadata LoadTensors(const std::filesystem::path& path, const NamedTensors& tensors, bool partly) {
  const at::NoGradGuard no_graph;
  const DataFile file(path);
  Metadata metadata;
  const StoredArrays arrays = ReadSafetensors(file, metadata);
  std::vector<std::string> missing;
  for (const auto& [name, tensor] : tensors) {
    const auto found = arrays.find(name);
    if (found == arrays.end() || at::IntArrayRef(found->second.shape) != tensor.sizes()) {
      missing.push_back(c10::str(name, " of the shape ", tensor.sizes()));
      continue;
    }
    const StoredArray& array = found->second;
    const auto* type = std::ranges::find(kStoredTypes, array.type, &StoredType::first);
    if (type == std::end(kStoredTypes) ||
        array.bytes.size() != tensor.numel() * at::elementSize(type->second)) {
      file.Refuse(name + " has an unknown type, or the wrong number of bytes");
    }
    tensor.copy_(at::from_blob(const_cast<char*>(array.bytes.data()), array.shape, type->second));
  }
  if (!missing.empty() && (!partly || missing.size() == tensors.size())) {
    file.Refuse("has no " + missing.front() +
                (partly ? ", nor any other of the model's weights" : ". Has the data changed?"));
  }
  for (const std::string& weight : missing) {
    std::fprintf(stderr, "%s has no %s, so that starts afresh.\n", path.c_str(), weight.c_str());
  }
  return metadata;
}

}  // namespace lineal::trainer

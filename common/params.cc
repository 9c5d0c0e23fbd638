#include "common/params.h"

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace lineal {

bool IsNumeric(const v1::Scalar& value) { return value.has_number() || value.has_integer(); }

double ToDouble(const v1::Scalar& value) {
  return value.has_integer() ? static_cast<double>(value.integer()) : value.number();
}

std::string ToJson(const v1::Scalar& value) {
  switch (value.kind_case()) {
    case v1::Scalar::kNumber: {
      const std::string text = ExactText(value.number());
      return text.find_first_of(".e") == text.npos ? text + ".0" : text;
    }
    case v1::Scalar::kInteger:
      return absl::StrCat(value.integer());
    case v1::Scalar::kText:
      return JsonString(value.text());
    case v1::Scalar::kFlag:
      return value.flag() ? "true" : "false";
    case v1::Scalar::kJson:
      return value.json();
    case v1::Scalar::KIND_NOT_SET:
      break;
  }
  return "null";
}

std::string ShortText(const v1::Scalar& value) {
  if (value.has_number()) return ShortText(value.number());
  return value.has_text() ? value.text() : ToJson(value);
}

std::string ShortText(const Params& params) {
  std::string text;
  for (const std::string& name : SortedKeys(params)) {
    absl::StrAppend(&text, text.empty() ? "" : " ", name, "=", ShortText(params.at(name)));
  }
  return text;
}

bool Equal(const v1::Scalar& a, const v1::Scalar& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

bool Equal(const Params& a, const Params& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const auto other = b.find(entry.first);
           return other != b.end() && Equal(entry.second, other->second);
         });
}

}  // namespace lineal

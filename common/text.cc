#include "common/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

namespace lineal {

std::string ExactText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  char buffer[32];
  return {buffer, std::to_chars(buffer, buffer + sizeof buffer, value).ptr};
}

std::string ShortText(double value) {
  if (!std::isfinite(value)) return ExactText(value);
  const bool plain = std::abs(value) >= 1e3 && std::abs(value) < 1e9;
  return plain ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.4g", value);
}

bool IsUtf8(std::string_view bytes) { return utf8_range::IsStructurallyValid(bytes); }

std::string ToUtf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = utf8_range::SpanStructurallyValid(bytes);
    text.append(bytes.substr(0, valid));
    if (valid == bytes.size()) return text;
    text.append("\uFFFD");
    bytes.remove_prefix(valid + 1);
  }
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20) {
      absl::StrAppendFormat(&json, "\\u%04x", c);
      continue;
    }
    if (c == '"' || c == '\\') json.push_back('\\');
    json.push_back(c);
  }
  return json + "\"";
}

std::string ShellWord(std::string_view word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:,+@%").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string Tail(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return ToUtf8(text);
  return absl::StrCat("...", ToUtf8(text.substr(text.size() - max_bytes)));
}

}  // namespace lineal

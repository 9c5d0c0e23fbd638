#include "worker/trainer/data/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace lineal::trainer {
namespace {

// Throws at the end of the statement, if the call that it was passed to has failed.
class Checked {
 public:
  ~Checked() noexcept(false) {
    if (U_FAILURE(code_)) throw std::runtime_error(std::string("ICU: ") + u_errorName(code_));
  }
  UErrorCode& code() { return code_; }

 private:
  UErrorCode code_ = U_ZERO_ERROR;
};

std::string ToUtf8(const icu::UnicodeString& text) {
  std::string bytes;
  text.toUTF8String(bytes);
  return bytes;
}

}  // namespace

Text DecodeText(const DataFile& file) {
  std::string_view bytes = file.bytes();
  if (bytes.empty()) return {};
  const std::string head(bytes.substr(0, 8));
  int32_t mark_size = 0;
  const char* encoding =
      ucnv_detectUnicodeSignature(head.data(), std::ssize(head), &mark_size, &Checked().code());
  bytes.remove_prefix(mark_size);
  if (encoding == nullptr || encoding == std::string_view("UTF-8")) return {file.owner(), bytes};
  if (bytes.size() > INT32_MAX / 2) file.Refuse("is over 1 GiB, so save it as UTF-8");
  const auto text = std::make_shared<const std::string>(
      ToUtf8(icu::UnicodeString(std::to_address(bytes.begin()), std::ssize(bytes), encoding)));
  return {text, *text};
}

size_t FindInvalidUtf8(std::string_view text) {
  for (size_t next = 0; next < text.size();) {
    const size_t start = next;
    UChar32 character = 0;
    U8_NEXT(text, next, text.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (character < 0) return start;
  }
  return std::string_view::npos;
}

std::string Normalize(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c > ' ' && c < 0x80; })) {
    return std::string(text);
  }
  static const icu::UnicodeSet kWidths(u"[[:dt=wide:][:dt=narrow:][:Zs:]]", Checked().code());
  static const icu::UnicodeSet kPadding(u"[[:White_Space:][:Cf:][:Cc:]]", Checked().code());
  static const icu::FilteredNormalizer2 kOrdinaryWidth(
      *icu::Normalizer2::getNFKCInstance(Checked().code()), kWidths);
  icu::UnicodeString result;
  kOrdinaryWidth.normalize(icu::UnicodeString::fromUTF8(text), result, Checked().code());
  result.truncate(kPadding.spanBack(result, result.length(), USET_SPAN_CONTAINED));
  result.remove(0, kPadding.span(result, 0, USET_SPAN_CONTAINED));
  const icu::Normalizer2* composed = icu::Normalizer2::getNFCInstance(Checked().code());
  return ToUtf8(composed->normalize(result, Checked().code()));
}

std::string Fold(std::string_view text) {
  const icu::Normalizer2* folded = icu::Normalizer2::getNFKCCasefoldInstance(Checked().code());
  return ToUtf8(folded->normalize(icu::UnicodeString::fromUTF8(text), Checked().code()));
}

}  // namespace lineal::trainer

#ifndef LINEAL_COMMON_TEXT_H_
#define LINEAL_COMMON_TEXT_H_

#include <string>
#include <string_view>

namespace lineal {

// The shortest text that reads back as `value`; "NaN", "Infinity" or "-Infinity" if not finite.
std::string ExactText(double value);

// `value` to four significant digits, for people.
std::string ShortText(double value);

bool IsUtf8(std::string_view bytes);

// Replaces what is not UTF-8, which a protobuf string may not hold, by U+FFFD.
std::string ToUtf8(std::string_view bytes);

// `text` as a JSON string, with its quotes.
std::string JsonString(std::string_view text);

// `word` as one word of a POSIX shell command.
std::string ShellWord(std::string_view word);

// The last `max_bytes` of `text` at most, as UTF-8.
std::string Tail(std::string_view text, size_t max_bytes);

}  // namespace lineal

#endif  // LINEAL_COMMON_TEXT_H_

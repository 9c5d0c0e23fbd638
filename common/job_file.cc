#include "common/job_file.h"

#include <cmath>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/params.h"
#include "common/spec.h"
#include "common/spelling.h"
#include "common/status.h"
#include "common/text.h"
#include "common/yaml_documents.h"

namespace lineal {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Value;
// A list, since assigning a node would change the one that it stood for.
using Entries = std::list<std::pair<std::string, YAML::Node>>;

// Aliases let a small file stand for a huge or endless one.
constexpr int kMaxNodes = 500'000;
constexpr size_t kMaxTextBytes = 4 * kMaxJobBytes;  // A value may be visited three times.
constexpr size_t kMaxKeyBytes = 400;
constexpr int kMaxMergeDepth = 32;

// Also "1_000". Words such as "nan" and "infinity" are not numbers.
std::optional<double> ToNumber(const std::string& text) {
  double number;
  if (text.find_first_not_of("0123456789+-._eE ") != text.npos || text.starts_with('_') ||
      !absl::SimpleAtod(absl::StrReplaceAll(text, {{"_", ""}}), &number)) {
    return std::nullopt;
  }
  return number;
}

// Why bare text could mean two things; empty if it cannot.
std::string_view Ambiguity(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  if (lower == "yes" || lower == "no" || lower == "on" || lower == "off") {
    return "Write true or false";
  }
  if (text == "None") return "Write null";
  // In a list, "1,000" is the items 1 and 000.
  const bool leading_zero = text.size() > 1 && text[0] == '0' && absl::ascii_isdigit(text[1]);
  const bool odd = (leading_zero || absl::StrContains(text, ',')) &&
                   ToNumber(absl::StrReplaceAll(text, {{",", ""}}));
  return odd ? "Write a number without a comma or a leading zero" : "";
}

// As in "2.000", which is two thousand in much of the world.
bool MayHaveThousandsPoint(const std::string& text) {
  return text.ends_with(".000") && text.front() != '0';
}

std::optional<int64_t> ToInteger(const std::string& text) {
  const std::optional<double> number = ToNumber(text);
  if (!number || MayHaveThousandsPoint(text)) return std::nullopt;
  if (int64_t exact; absl::SimpleAtoi(absl::StrReplaceAll(text, {{"_", ""}}), &exact)) return exact;
  if (std::abs(*number) > 0x1p53 || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

// Whether a hyperparameter is a number even where it is written in quotes.
bool IsAlwaysNumeric(const std::string& name) {
  return IsCoreParam(name) || name == "steps" || name == "epochs";
}

// Whether every value that a hyperparameter lists is a number, in quotes or not.
bool ListsOnlyNumbers(const YAML::Node& parameter) {
  const auto is_number = [](const YAML::Node& node) {
    return node.IsScalar() && (node.Tag() == "?" || node.Tag() == "!") && ToNumber(node.Scalar()) &&
           Ambiguity(node.Scalar()).empty();
  };
  if (!parameter.IsMap()) return is_number(parameter);
  if (const YAML::Node constant = parameter["constant"]) return is_number(constant);
  const YAML::Node listed = parameter["grid"] ? parameter["grid"] : parameter["choice"];
  if (!listed) return !parameter["<<"];  // A range, unless its values are merged in.
  return listed.IsSequence() && std::all_of(listed.begin(), listed.end(), is_number);
}

std::string Child(const std::string& key, std::string_view name) {
  return key.empty() ? std::string(name) : absl::StrCat(key, ".", name);
}

// A sentence to append to an error, about what nobody can see in the text.
std::string_view InvisibleCause(std::string_view text) {
  if (absl::StrContains(text, "\u00a0")) {
    return " (The file holds a no-break space, which YAML does not take for a space.)";
  }
  const bool json = absl::StripLeadingAsciiWhitespace(text).starts_with('{');
  return !json && absl::StrContains(text, "\n\t") ? " (YAML is indented with spaces, not tabs.)"
                                                  : "";
}

// Fills a message from YAML by reflection, so that the proto is the only list of keys.
// Errors start with their key, like those of NormalizeSpec.
class Reader {
 public:
  absl::Status ReadMessage(const YAML::Node& node, const std::string& key, Message& message) {
    LINEAL_ASSIGN_OR_RETURN(Entries entries, ReadEntries(node, key));
    // A baseline's values take their types from the space, so they are read after it.
    const auto baseline = std::ranges::find(entries, "baseline", &Entries::value_type::first);
    if (baseline != entries.end()) entries.splice(entries.end(), entries, baseline);
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    for (const auto& [name, value] : entries) {
      if (key.empty() && name.starts_with("x-")) continue;  // A place for anchors.
      const FieldDescriptor* field = type.FindFieldByName(name);
      if (field == nullptr) {
        std::vector<std::string> valid(type.field_count());
        for (int i = 0; i < type.field_count(); ++i) valid[i] = type.field(i)->name();
        return Invalid(Child(key, name), ": unknown key.", DidYouMean(name, valid));
      }
      LINEAL_RETURN_IF_ERROR(ReadField(value, Child(key, name), *field, message));
    }
    return absl::OkStatus();
  }

  // The line of the longest known key that starts `error`, or 0.
  int LineOf(std::string_view error) const {
    for (std::string_view key = error.substr(0, error.find(": "));;
         key = key.substr(0, key.rfind('.'))) {
      if (const auto found = lines_.find(key); found != lines_.end()) return found->second;
      if (key.find('.') == key.npos) return 0;
    }
  }

 private:
  absl::Status Visit(const std::string& key, const YAML::Node& node) {
    if (node.IsScalar()) text_bytes_ += node.Scalar().size();
    if (++nodes_ <= kMaxNodes && text_bytes_ <= kMaxTextBytes && key.size() <= kMaxKeyBytes) {
      return absl::OkStatus();
    }
    return Invalid(key.substr(0, key.find('.')), ": is too large or nested too deeply");
  }

  // A mapping's entries, with those of its merge keys.
  absl::StatusOr<Entries> ReadEntries(const YAML::Node& node, const std::string& key,
                                      int depth = 0) {
    if (!node.IsMap()) return Invalid(key.empty() ? "job" : key, ": must be `key: value` pairs");
    if (depth > kMaxMergeDepth) return Invalid(Child(key, "<<"), ": is nested too deeply");
    Entries entries;
    std::set<std::string> names;
    std::vector<YAML::Node> merged;
    for (const auto& entry : node) {
      const std::string name = ToUtf8(entry.first.Scalar());
      LINEAL_RETURN_IF_ERROR(Visit(Child(key, name), entry.second));
      if (depth == 0) lines_[Child(key, name)] = entry.first.Mark().line + 1;
      if (!names.insert(name).second) return Invalid(Child(key, name), ": is given twice");
      if (name != "<<") {
        entries.emplace_back(name, entry.second);
      } else if (entry.second.IsSequence()) {
        for (const YAML::Node& item : entry.second) merged.push_back(item);
      } else {
        merged.push_back(entry.second);
      }
    }
    for (const YAML::Node& base : merged) {
      LINEAL_ASSIGN_OR_RETURN(const Entries inherited, ReadEntries(base, key, depth + 1));
      for (const auto& entry : inherited) {
        if (names.insert(entry.first).second) entries.push_back(entry);
      }
    }
    return entries;
  }

  absl::Status ReadField(const YAML::Node& node, const std::string& key,
                         const FieldDescriptor& field, Message& message) {
    if (auto* spec = google::protobuf::DynamicCastMessage<v1::StudySpec>(&message)) {
      if (key == "space") return ReadSpace(node, *spec);
      if (key == "env") return ReadTexts(node, key, *spec->mutable_env());
      if (key == "command" && node.IsSequence()) return ReadCommandWords(node, *spec);
      if ((key == "steps" || key == "epochs") && node.IsMap()) {
        lines_["space." + key] = lines_[key];
        return ReadParameter(node, key, *spec);
      }
    }
    if (key == "resources.labels") {
      auto& resources = google::protobuf::DownCastMessage<v1::Resources>(message);
      return ReadTexts(node, key, *resources.mutable_labels());
    }
    if (key == "baseline.values") {
      return ReadBaseline(node, key, google::protobuf::DownCastMessage<v1::Baseline>(message));
    }
    if (!field.is_repeated()) return ReadItem(node, key, field, message);
    if (node.IsScalar() && field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      return ReadItem(node, key, field, message);
    }
    if (!node.IsSequence()) return Invalid(key, ": must be a list, such as [1, 2]");
    for (const YAML::Node& item : node) LINEAL_RETURN_IF_ERROR(ReadItem(item, key, field, message));
    return absl::OkStatus();
  }

  // Sets a field, or adds to it if it is repeated.
  absl::Status ReadItem(const YAML::Node& node, const std::string& key,
                        const FieldDescriptor& field, Message& message) {
    using Reflection = google::protobuf::Reflection;
    LINEAL_RETURN_IF_ERROR(Visit(key, node));
    const Reflection& reflection = *message.GetReflection();
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      Message& child = field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                           : *reflection.MutableMessage(&message, &field);
      auto* value = google::protobuf::DynamicCastMessage<Value>(&child);
      return value != nullptr ? ReadValue(node, key, *value) : ReadMessage(node, key, child);
    }
    if (!node.IsScalar()) {
      return Invalid(key, node.IsNull() ? ": has no value" : ": must be a single value");
    }
    const std::string& text = node.Scalar();
    const auto expected = [&](std::string_view what) {
      return Invalid(key, ": must be ", what, ", not \"", Tail(text, 100), "\"");
    };
    const bool add = field.is_repeated();
    const std::optional<int64_t> integer = ToInteger(text);
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_STRING:
        if (!IsUtf8(text)) return expected("UTF-8");
        add ? reflection.AddString(&message, &field, text)
            : reflection.SetString(&message, &field, text);
        break;
      case FieldDescriptor::CPPTYPE_BOOL:
        if (bool flag; YAML::convert<bool>::decode(node, flag)) {
          reflection.SetBool(&message, &field, flag);
          break;
        }
        return expected("true or false");
      case FieldDescriptor::CPPTYPE_DOUBLE:
        if (!ToNumber(text)) return expected("a number");
        (reflection.*(add ? &Reflection::AddDouble : &Reflection::SetDouble))(&message, &field,
                                                                              *ToNumber(text));
        break;
      case FieldDescriptor::CPPTYPE_INT32:
        if (!integer) return expected("a whole number");
        if (*integer != static_cast<int32_t>(*integer)) return expected("smaller");
        (reflection.*(add ? &Reflection::AddInt32 : &Reflection::SetInt32))(&message, &field,
                                                                            *integer);
        break;
      case FieldDescriptor::CPPTYPE_INT64:
        if (!integer) return expected("a whole number");
        (reflection.*(add ? &Reflection::AddInt64 : &Reflection::SetInt64))(&message, &field,
                                                                            *integer);
        break;
      default:
        return absl::UnimplementedError(absl::StrCat(key, ": cannot be set in a job file"));
    }
    return absl::OkStatus();
  }

  absl::Status ReadValue(const YAML::Node& node, const std::string& key, Value& value,
                         bool nested = false) {
    LINEAL_RETURN_IF_ERROR(Visit(key, node));
    if (node.IsNull()) {
      value.set_null_value(google::protobuf::NULL_VALUE);
    } else if (node.IsSequence()) {
      auto& list = *value.mutable_list_value();
      for (const YAML::Node& item : node) {
        LINEAL_RETURN_IF_ERROR(ReadValue(item, Child(key, "item"), *list.add_values(), true));
      }
    } else if (node.IsMap()) {
      LINEAL_ASSIGN_OR_RETURN(const Entries entries, ReadEntries(node, key));
      auto& fields = *value.mutable_struct_value()->mutable_fields();
      for (const auto& [name, item] : entries) {
        LINEAL_RETURN_IF_ERROR(ReadValue(item, Child(key, name), fields[name], true));
      }
    } else {
      const std::string& text = node.Scalar();
      const bool plain = node.Tag() == "?" || numeric_;
      if (const std::string_view fix = plain ? Ambiguity(text) : ""; !fix.empty()) {
        return Invalid(key, ": ", text, " is ambiguous. ", fix, ", or put it in quotes for text.");
      }
      if (const std::optional<double> number = ToNumber(text); number && plain) {
        value.set_number_value(*number);
        saw_point_ |= !nested && absl::StrContains(text, '.');
      } else if (const std::string lower = absl::AsciiStrToLower(text);
                 plain && (lower == "true" || lower == "false")) {
        value.set_bool_value(lower == "true");
      } else {
        value.set_string_value(ToUtf8(text));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadParameter(const YAML::Node& node, const std::string& name, v1::StudySpec& spec) {
    const std::string key = "space." + name;
    if (spec.space().contains(name)) return Invalid(key, ": is given twice");
    if (node.IsNull()) return Invalid(key, ": has no value");
    if (node.IsSequence()) {
      return Invalid(key, ": a bare list is ambiguous. Write {choice: [...]}, ",
                     "{uniform: [low, high]} or {constant: [...]}.");
    }
    v1::Parameter& parameter = (*spec.mutable_space())[name];
    saw_point_ = false;
    numeric_ = IsAlwaysNumeric(name) || ListsOnlyNumbers(node);
    if (numeric_) numeric_names_.insert(name);
    LINEAL_RETURN_IF_ERROR(node.IsMap() ? ReadMessage(node, key, parameter)
                                        : ReadValue(node, key, *parameter.mutable_constant()));
    if (saw_point_ && !IsAlwaysNumeric(name)) parameter.set_float_(true);
    return absl::OkStatus();
  }

  absl::Status ReadSpace(const YAML::Node& node, v1::StudySpec& spec) {
    LINEAL_ASSIGN_OR_RETURN(const Entries entries, ReadEntries(node, "space"));
    for (const auto& [name, item] : entries) {
      LINEAL_RETURN_IF_ERROR(ReadParameter(item, name, spec));
    }
    return absl::OkStatus();
  }

  absl::Status ReadBaseline(const YAML::Node& node, const std::string& key,
                            v1::Baseline& baseline) {
    LINEAL_ASSIGN_OR_RETURN(const Entries entries, ReadEntries(node, key));
    for (const auto& [name, item] : entries) {
      numeric_ = IsAlwaysNumeric(name) || numeric_names_.contains(name);
      LINEAL_RETURN_IF_ERROR(ReadValue(item, Child(key, name), (*baseline.mutable_values())[name]));
    }
    return absl::OkStatus();
  }

  absl::Status ReadTexts(const YAML::Node& node, const std::string& key,
                         google::protobuf::Map<std::string, std::string>& texts) {
    LINEAL_ASSIGN_OR_RETURN(const Entries entries, ReadEntries(node, key));
    for (const auto& [name, item] : entries) {
      if (!item.IsScalar()) return Invalid(Child(key, name), ": must be a single value");
      texts[name] = ToUtf8(item.Scalar());
    }
    return absl::OkStatus();
  }

  absl::Status ReadCommandWords(const YAML::Node& node, v1::StudySpec& spec) {
    std::vector<std::string> words;
    for (const YAML::Node& word : node) {
      if (!word.IsScalar()) return Invalid("command: must be text, or a list of words");
      LINEAL_RETURN_IF_ERROR(Visit("command", word));
      const std::string text = ToUtf8(word.Scalar());
      words.push_back(text.starts_with("~/") ? "~/" + ShellWord(text.substr(2)) : ShellWord(text));
    }
    spec.set_command(absl::StrJoin(words, " "));
    return absl::OkStatus();
  }

  std::map<std::string, int, std::less<>> lines_;
  int nodes_ = 0;
  size_t text_bytes_ = 0;
  std::set<std::string> numeric_names_;
  // Of the parameter being read.
  bool saw_point_ = false;
  bool numeric_ = false;  // Quotes do not make text.
};

}  // namespace

absl::StatusOr<v1::StudySpec> ParseJob(std::string_view text, std::string_view source,
                                       const std::filesystem::path& job_dir) {
  if (text.size() > kMaxJobBytes) return Invalid(source, ": a job may be at most 1 MiB");
  const std::string_view hint = InvisibleCause(text);
  std::vector<YAML::Node> documents;
  try {
    documents = LoadDocuments(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}));
  } catch (const YAML::Exception& error) {
    return Invalid(source, ":", error.mark.line + 1,
                   ": not valid YAML or JSON: ", ToUtf8(error.msg), hint);
  }
  const auto filled = [](const YAML::Node& document) { return !document.IsNull(); };
  const auto jobs = std::ranges::count_if(documents, filled);
  if (jobs != 1) return Invalid(source, jobs == 0 ? ": is empty" : ": holds more than one job");

  v1::StudySpec spec;
  Reader reader;
  absl::Status status = reader.ReadMessage(*std::ranges::find_if(documents, filled), "", spec);
  if (status.ok() && spec.ByteSizeLong() > kMaxJobBytes) {
    return Invalid(source, ": a job may be at most 1 MiB, also with its aliases written out");
  }
  if (status.ok()) status = NormalizeSpec(job_dir, spec);
  if (status.ok()) return spec;
  const int line = reader.LineOf(status.message());
  return Invalid(source, line > 0 ? absl::StrCat(":", line) : "", ": ", status.message(), hint);
}

}  // namespace lineal

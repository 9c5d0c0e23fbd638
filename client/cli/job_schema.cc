#include "client/cli/job_schema.h"

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "common/embed.h"
#include "common/spec.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "nlohmann/json.hpp"

// The descriptors that are compiled into messages have no comments.
LINEAL_EMBED(SpecDescriptors, LINEAL_DESCRIPTORS)

namespace lineal {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Json = nlohmann::ordered_json;

Json Typed(Json type) { return {{"type", std::move(type)}}; }
Json ListOf(Json item) { return {{"type", "array"}, {"items", std::move(item)}}; }
Json MapOf(Json value) { return {{"type", "object"}, {"additionalProperties", std::move(value)}}; }
Json Either(const Json& a, const Json& b) { return {{"anyOf", Json::array({a, b})}}; }

Json AnyScalar() { return Typed(Json::array({"string", "number", "boolean"})); }
Json SomeParameter() { return {{"$ref", "#/definitions/Parameter"}}; }

// Some readers of YAML take 1e-5 and 1_000 for text, and a number may be in quotes.
Json Number(const char* type) {
  return {{"type", Json::array({type, "string"})}, {"pattern", "^[-+.0-9][-+._0-9eE]*$"}};
}

Json MessageSchema(const Descriptor& type);

Json ItemSchema(const FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      if (field.message_type()->name() == "Value") return Json::object();
      return MessageSchema(*field.message_type());
    case FieldDescriptor::CPPTYPE_STRING:
      return AnyScalar();
    case FieldDescriptor::CPPTYPE_BOOL:
      return Typed("boolean");
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return Number("number");
    default:
      return Number("integer");
  }
}

// The named keys are those with a list of words, or with a short form in job_file.cc.
Json FieldSchema(const FieldDescriptor& field) {
  const std::string_view name = field.name();
  if (name == "mode") return {{"enum", kModes}};
  if (name == "algorithm") return {{"enum", kAlgorithms}};
  if (name == "space") return MapOf(Either(SomeParameter(), AnyScalar()));
  if (field.is_map()) return MapOf(ItemSchema(*field.message_type()->map_value()));
  Json item = ItemSchema(field);
  if (name == "steps" || name == "epochs") return Either(item, SomeParameter());
  if (name == "command" || name == "secrets") return Either(item, ListOf(item));
  return field.is_repeated() ? ListOf(item) : item;
}

Json MessageSchema(const Descriptor& type) {
  Json schema = MapOf(false);
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    Json& property = schema["properties"][std::string(field.name())] = FieldSchema(field);
    google::protobuf::SourceLocation source;
    field.GetSourceLocation(&source);
    absl::RemoveExtraAsciiWhitespace(&source.leading_comments);
    if (!source.leading_comments.empty()) property["description"] = source.leading_comments;
  }
  return schema;
}

}  // namespace

std::string JobSchema() {
  google::protobuf::FileDescriptorSet files;
  ABSL_CHECK(files.ParseFromString(SpecDescriptors()));
  google::protobuf::DescriptorPool pool;
  for (const auto& file : files.file()) pool.BuildFile(file);

  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "A Lineal job"},
                 {"required", Json::array({"name", "metric", "mode"})}};
  schema.update(MessageSchema(*pool.FindMessageTypeByName("lineal.v1.StudySpec")));
  schema["patternProperties"]["^x-"] = Json::object();
  schema["definitions"]["Parameter"] =
      MessageSchema(*pool.FindMessageTypeByName("lineal.v1.Parameter"));
  return schema.dump(2) + "\n";
}

}  // namespace lineal

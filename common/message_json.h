#ifndef LINEAL_COMMON_MESSAGE_JSON_H_
#define LINEAL_COMMON_MESSAGE_JSON_H_

#include <string>

#include "absl/log/absl_check.h"
#include "google/protobuf/json/json.h"

namespace lineal {

// With the fields' own names, with zeros, and with integers as numbers where a double holds them.
inline std::string MessageJson(const google::protobuf::Message& message) {
  std::string json;
  ABSL_CHECK_OK(
      google::protobuf::json::MessageToJsonString(message, &json,
                                                  {.always_print_fields_with_no_presence = true,
                                                   .preserve_proto_field_names = true,
                                                   .unquote_int64_if_possible = true}));
  return json;
}

}  // namespace lineal

#endif  // LINEAL_COMMON_MESSAGE_JSON_H_

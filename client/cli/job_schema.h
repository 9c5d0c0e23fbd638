#ifndef LINEAL_CLIENT_CLI_JOB_SCHEMA_H_
#define LINEAL_CLIENT_CLI_JOB_SCHEMA_H_

#include <string>

namespace lineal {

// A JSON Schema of job files, made from StudySpec and its comments. It knows the keys and their
// types; ParseJob also checks ranges and how keys fit together.
std::string JobSchema();

}  // namespace lineal

#endif  // LINEAL_CLIENT_CLI_JOB_SCHEMA_H_

# Other builds only show these files to clang-tidy.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL
  data_targets.cc job_targets.cc main.cc trial_targets.cc)
target_link_libraries(fuzz_targets PUBLIC lineal_storage absl::log_globals absl::log_initialize)
if(NOT SANITIZER STREQUAL address)
  return()
endif()

# The trainer's readers need no LibTorch.
find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
set(parsers array_files corpus csv csv_cells csv_rows csv_sheet data_file split table unicode)
list(TRANSFORM parsers PREPEND worker/trainer/data/)
list(APPEND parsers worker/trainer/checkpoint_files worker/agent/output client/cli/ignore_rules)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cc")
add_executable(lineal-fuzz EXCLUDE_FROM_ALL ${parsers})
target_link_libraries(lineal-fuzz PRIVATE
  fuzz_targets duckdb ICU::uc nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_options(lineal-fuzz PRIVATE -fsanitize=fuzzer)

find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# Other builds only show these files to clang-tidy.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL
  data_targets.cc job_targets.cc main.cc trial_targets.cc)
target_link_libraries(fuzz_targets PUBLIC lineal_storage absl::log_globals absl::log_initialize)

if(SANITIZER STREQUAL address)
  # The trainer's readers need no LibTorch.
  set(readers checkpoint_files.cc data/array_files.cc data/corpus.cc data/csv.cc data/csv_rows.cc
    data/data_file.cc data/table.cc)
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/worker/trainer/)
  add_executable(lineal-fuzz EXCLUDE_FROM_ALL ${readers}
    ${PROJECT_SOURCE_DIR}/client/cli/ignore_rules.cc ${PROJECT_SOURCE_DIR}/worker/agent/output.cc)
  target_link_libraries(lineal-fuzz PRIVATE fuzz_targets nlohmann_json::nlohmann_json ZLIB::ZLIB)
  target_link_options(lineal-fuzz PRIVATE -fsanitize=fuzzer)
endif()

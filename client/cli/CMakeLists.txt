find_package(nlohmann_json CONFIG REQUIRED)

add_library(lineal_cli STATIC
  api.cc best.cc daemons.cc export.cc history_table.cc ignore_rules.cc job.cc manage.cc progress.cc
  pytorch_schedule.cc query.cc run.cc snapshot.cc table.cc views.cc)
target_link_libraries(lineal_cli PUBLIC lineal_agent lineal_dashboard lineal_export lineal_server)

# These do too little work to be worth the time that optimizing them takes.
set(unoptimized check.cc completion.cc init.cc job_schema.cc rehearsal.cc)
target_sources(lineal_cli PRIVATE ${unoptimized})
target_link_libraries(lineal_cli PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(export.cc ${unoptimized} PROPERTIES COMPILE_OPTIONS -O0)

set(starter ${CMAKE_CURRENT_SOURCE_DIR}/starter)
set_source_files_properties(init.cc PROPERTIES COMPILE_DEFINITIONS LINEAL_STARTER="${starter}"
  OBJECT_DEPENDS "${starter}/job.template;${starter}/train.py")

set(descriptors ${CMAKE_CURRENT_BINARY_DIR}/spec.binpb)
set(protos ${PROJECT_SOURCE_DIR}/proto)
add_custom_command(
  OUTPUT ${descriptors}
  COMMAND protobuf::protoc -I${protos} --descriptor_set_out=${descriptors} --include_imports
          --include_source_info lineal/v1/spec.proto
  DEPENDS ${protos}/lineal/v1/spec.proto ${protos}/lineal/v1/trainer.proto
  COMMENT "Describing the job file")
set_source_files_properties(job_schema.cc PROPERTIES
  COMPILE_DEFINITIONS LINEAL_DESCRIPTORS="${descriptors}" OBJECT_DEPENDS ${descriptors})

add_executable(lineal main.cc)
target_compile_definitions(lineal PRIVATE LINEAL_VERSION="${PROJECT_VERSION}")
# Parsing arguments takes no time, and optimizing CLI11 takes a lot.
target_compile_options(lineal PRIVATE -O0)
target_link_libraries(lineal PRIVATE lineal_cli CLI11::CLI11 absl::log_globals absl::log_initialize)

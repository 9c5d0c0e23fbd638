add_library(lineal_cli STATIC
  api.cc best.cc daemons.cc export.cc history_table.cc ignore_rules.cc job.cc manage.cc progress.cc
  pytorch_schedule.cc query.cc run.cc snapshot.cc table.cc views.cc)
target_link_libraries(lineal_cli PUBLIC lineal_agent lineal_dashboard lineal_export lineal_server)

# It only passes messages on.
set_source_files_properties(export.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(lineal main.cc)
target_compile_definitions(lineal PRIVATE LINEAL_VERSION="${PROJECT_VERSION}")
# Parsing arguments takes no time, and optimizing CLI11 takes a lot.
target_compile_options(lineal PRIVATE -O0)
target_link_libraries(lineal PRIVATE lineal_cli CLI11::CLI11 absl::log_globals absl::log_initialize)

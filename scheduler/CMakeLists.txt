add_library(lineal_policy STATIC policy/pbt.cc policy/policy.cc)
target_link_libraries(lineal_policy PUBLIC lineal_common)

add_library(lineal_core STATIC
  core/core.cc core/placer.cc core/results.cc core/study_run.cc core/worker_state.cc)
target_link_libraries(lineal_core PUBLIC lineal_policy lineal_storage)

add_library(lineal_server STATIC
  server/archive.cc server/engine.cc server/folder_service.cc server/scheduler.cc
  server/study_service.cc server/worker_service.cc)
target_link_libraries(lineal_server PUBLIC lineal_core)

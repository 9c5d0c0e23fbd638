find_package(Eigen3 CONFIG REQUIRED)
add_library(lineal_policy STATIC
  policy/algorithms.cc policy/funnel.cc policy/gaussian_process.cc policy/halving.cc policy/pb2.cc
  policy/pbt.cc policy/policy.cc policy/ranking.cc policy/stages.cc)
target_link_libraries(lineal_policy PUBLIC lineal_common PRIVATE Eigen3::Eigen)

add_library(lineal_core STATIC
  core/copies.cc core/core.cc core/explain.cc core/failures.cc core/fleet.cc core/holds.cc
  core/leaders.cc core/outlook.cc core/pending.cc core/placer.cc core/plans.cc core/replay.cc
  core/results.cc core/retraining.cc core/rounds.cc core/study_attempts.cc core/study_checkpoints.cc
  core/study_run.cc core/study_steering.cc core/worker_state.cc)
target_link_libraries(lineal_core PUBLIC lineal_policy lineal_storage)

add_library(lineal_server STATIC
  server/archive.cc server/engine.cc server/folder_service.cc
  server/scheduler.cc server/services.cc
  server/study_service.cc server/worker_service.cc)
target_link_libraries(lineal_server PUBLIC lineal_core)

add_subdirectory(dashboard)

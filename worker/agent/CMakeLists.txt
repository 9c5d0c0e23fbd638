add_library(lineal_agent STATIC
  agent.cc folder_cache.cc handover.cc launch.cc machine.cc output.cc peer_server.cc slot.cc
  transfers.cc trial_process.cc worker.cc worker_core.cc)
target_link_libraries(lineal_agent PUBLIC lineal_storage)

add_executable(lineal-guard guard_main.cc)

add_library(lineal_agent STATIC
  folder_cache.cc launch.cc machine.cc output.cc session.cc slot.cc trial_process.cc worker.cc)
target_link_libraries(lineal_agent PUBLIC lineal_storage)

add_executable(lineal-guard guard_main.cc)

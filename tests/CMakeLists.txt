add_executable(lineal-tests
  client/text_test.cc
  common/job_file_test.cc
  common/space_test.cc
  fuzz/findings_test.cc
  scheduler/algorithms_test.cc
  scheduler/lineage_test.cc
  scheduler/study_test.cc
  storage/storage_test.cc
  support/simulation.cc
  worker/agent_test.cc
  worker/worker_core_test.cc)
target_compile_options(lineal-tests PRIVATE -O0)
set_target_properties(lineal-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lineal-tests PRIVATE lineal_cli GTest::gmock_main)
gtest_discover_tests(lineal-tests DISCOVERY_MODE PRE_TEST)

add_executable(lineal-simulation
  simulation/cluster.cc simulation/cluster_test.cc simulation/head_node.cc simulation/worker_node.cc)
target_compile_options(lineal-simulation PRIVATE -O1)
set_target_properties(lineal-simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lineal-simulation PRIVATE lineal_core lineal_agent GTest::gmock_main)
gtest_discover_tests(lineal-simulation DISCOVERY_MODE PRE_TEST)

add_executable(lineal-load EXCLUDE_FROM_ALL benchmarks/load/main.cc benchmarks/load/synthetic_worker.cc)
target_link_libraries(lineal-load PRIVATE lineal_agent)

add_subdirectory(fuzz)
add_subdirectory(sanitize)

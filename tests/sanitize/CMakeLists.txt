# Other builds only show these files to clang-tidy.
add_library(abseil_edges OBJECT EXCLUDE_FROM_ALL abseil_edges.cc)
target_link_libraries(abseil_edges PRIVATE absl::synchronization)
add_executable(planted-faults EXCLUDE_FROM_ALL planted_faults.cc)
target_link_libraries(planted-faults PRIVATE absl::flat_hash_map absl::synchronization)

if(SANITIZER STREQUAL thread)
  foreach(program lineal lineal-simulation lineal-tests planted-faults)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:abseil_edges>)
  endforeach()
endif()

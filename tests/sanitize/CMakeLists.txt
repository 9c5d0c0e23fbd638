# Other builds only show these files to clang-tidy.
add_library(abseil_edges OBJECT EXCLUDE_FROM_ALL abseil_edges.cc)
target_link_libraries(abseil_edges PRIVATE absl::synchronization)
target_compile_options(abseil_edges PRIVATE -fno-inline) # A function finds its original by address.
add_library(grpc_edges OBJECT EXCLUDE_FROM_ALL grpc_edges.cc)
target_link_libraries(grpc_edges PRIVATE gRPC::grpc++)
target_compile_options(grpc_edges PRIVATE -fno-access-control)
add_executable(planted-faults EXCLUDE_FROM_ALL planted_faults.cc)
target_link_libraries(planted-faults PRIVATE absl::flat_hash_map absl::synchronization)

if(SANITIZER STREQUAL thread)
  foreach(program lineal lineal-simulation lineal-tests planted-faults)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:abseil_edges>)
  endforeach()
  target_sources(lineal PRIVATE $<TARGET_OBJECTS:grpc_edges>)
endif()

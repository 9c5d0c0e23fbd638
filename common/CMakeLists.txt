add_library(lineal_common STATIC
  dimension.cc endpoint.cc files.cc home.cc identity.cc job_file.cc params.cc release.cc rpc.cc series.cc space.cc spec.cc
  spelling.cc text.cc timeline.cc trainer_spec.cc)
target_include_directories(lineal_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(lineal_common
  PUBLIC lineal_proto_grpc absl::cleanup absl::log absl::statusor absl::synchronization
  PRIVATE OpenSSL::Crypto gRPC::grpc++_reflection utf8_range::utf8_validity yaml-cpp::yaml-cpp)
set_source_files_properties(release.cc PROPERTIES COMPILE_DEFINITIONS LINEAL_VERSION="${PROJECT_VERSION}")

set(out ${CMAKE_CURRENT_BINARY_DIR})
set(services lineal/v1/folder lineal/v1/study_service lineal/worker/v1/worker_service)
set(messages ${services} lineal/v1/metrics lineal/v1/spec lineal/v1/study lineal/v1/trainer
             lineal/trial/v1/trial grpc/health/v1/health)
list(TRANSFORM messages APPEND .proto OUTPUT_VARIABLE protos)
list(TRANSFORM services APPEND .proto OUTPUT_VARIABLE service_protos)
list(TRANSFORM messages REPLACE "(.+)" "${out}/\\1.pb.cc" OUTPUT_VARIABLE message_sources)
list(TRANSFORM services REPLACE "(.+)" "${out}/\\1.grpc.pb.cc" OUTPUT_VARIABLE service_sources)
list(TRANSFORM message_sources REPLACE "cc$" "h" OUTPUT_VARIABLE message_headers)
list(TRANSFORM service_sources REPLACE "cc$" "h" OUTPUT_VARIABLE service_headers)

add_custom_command(
  OUTPUT ${message_sources} ${message_headers} ${service_sources} ${service_headers}
  COMMAND protobuf::protoc -I. --cpp_out=${out} ${protos}
  COMMAND protobuf::protoc -I. --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${service_protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${protos}
  COMMENT "Generating the C++ API")

# The public API is also the Python package lineal.v1.
set(python_out ${PROJECT_SOURCE_DIR}/client/python)
set(public_protos ${protos})
list(FILTER public_protos INCLUDE REGEX "^lineal/v1/")
add_custom_command(
  OUTPUT ${python_out}/lineal/v1/__init__.py
  COMMAND protobuf::protoc -I. --python_out=${python_out} --pyi_out=${python_out}
          --grpc_out=${python_out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${public_protos}
  COMMAND ${CMAKE_COMMAND} -E touch ${python_out}/lineal/v1/__init__.py
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${public_protos}
  COMMENT "Generating the Python API")
add_custom_target(generated ALL DEPENDS ${message_sources} ${python_out}/lineal/v1/__init__.py)

add_library(lineal_proto STATIC ${message_sources})
add_dependencies(lineal_proto generated)
target_include_directories(lineal_proto SYSTEM PUBLIC ${out})
target_link_libraries(lineal_proto PUBLIC protobuf::libprotobuf)

add_library(lineal_proto_grpc STATIC ${service_sources})
target_link_libraries(lineal_proto_grpc PUBLIC lineal_proto gRPC::grpc++)
# The stubs only forward calls, and optimizing their templates is much of a cold build.
target_compile_options(lineal_proto_grpc PRIVATE -O0)

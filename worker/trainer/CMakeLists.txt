# This folder also builds on its own, against any LibTorch: it needs neither gRPC nor protobuf.
cmake_minimum_required(VERSION 3.29)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  project(LinealTrainer LANGUAGES CXX)
endif()

find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# find_package(Torch) would also ask for the headers of protobuf, MKL and CUDA.
find_path(TORCH_INCLUDE_DIR ATen/core/Tensor.h REQUIRED)
foreach(name torch torch_cpu c10)
  find_library(${name}_LIBRARY ${name} REQUIRED)
endforeach()

# Only the sources of the last line include LibTorch.
add_executable(lineal-trainer
  checkpoint_files.cc connection.cc csv.cc csv_rows.cc data_file.cc dataset.cc idx.cc main.cc
  sparse_product.cc
  batches.cc lineage.cc mlp.cc product.cc trainer.cc)
target_compile_features(lineal-trainer PRIVATE cxx_std_20)
set_target_properties(lineal-trainer PROPERTIES CXX_SCAN_FOR_MODULES OFF)
set_source_files_properties(sparse_product.cc PROPERTIES COMPILE_OPTIONS -O3)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_include_directories(lineal-trainer PRIVATE ${root})
target_include_directories(lineal-trainer SYSTEM PRIVATE ${TORCH_INCLUDE_DIR})
# No symbol of libtorch is used, but loading it is what brings in the CUDA kernels.
target_link_libraries(lineal-trainer PRIVATE
  -Wl,--push-state,--no-as-needed ${torch_LIBRARY} -Wl,--pop-state
  ${torch_cpu_LIBRARY} ${c10_LIBRARY} nlohmann_json::nlohmann_json ZLIB::ZLIB)

# It speeds up the products on a CPU. A build for GPUs can do without.
find_package(dnnl CONFIG QUIET)
if(dnnl_FOUND)
  set_source_files_properties(product.cc PROPERTIES COMPILE_DEFINITIONS LINEAL_ONEDNN)
  target_link_libraries(lineal-trainer PRIVATE DNNL::dnnl)
endif()

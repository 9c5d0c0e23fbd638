# This folder also builds on its own, against any LibTorch: it needs neither gRPC nor protobuf.
cmake_minimum_required(VERSION 3.29)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  project(LinealTrainer LANGUAGES CXX)
endif()

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(nlohmann_json CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# find_package(Torch) would also ask for the headers of protobuf, MKL and CUDA.
find_path(TORCH_INCLUDE_DIR ATen/core/Tensor.h REQUIRED)
foreach(name torch torch_cpu c10)
  find_library(${name}_LIBRARY ${name} REQUIRED)
endforeach()

# Only the sources of the last two lines include LibTorch.
add_library(trainer_core OBJECT
  checkpoint_files.cc connection.cc cuda_graph.cc diagnostics.cc params.cc progress.cc
  cpu/attention.cc cpu/convolution.cc cpu/kernels.cc cpu/product.cc cpu/sparse_product.cc
  cpu/tiled_product.cc cpu/tiles.cc data/data_file.cc
  allocator.cc device.cc layers.cc learner.cc optimizer.cc pass.cc task.cc tensor_files.cc
  trainer.cc weights.cc)
target_compile_features(trainer_core PUBLIC cxx_std_20)
target_compile_options(trainer_core PRIVATE -fno-semantic-interposition)
set_source_files_properties(cpu/kernels.cc cpu/sparse_product.cc cpu/tiled_product.cc cpu/tiles.cc
  data/dataset.cc data/table.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno")
# Vectors must have a fixed size, and each further instruction set costs compile time.
set(unused HWY_SSSE3 HWY_SSE4 HWY_AVX3_DL HWY_AVX3_SPR HWY_AVX10_2 HWY_ALL_SVE HWY_RVV)
list(JOIN unused + unused)
target_compile_definitions(trainer_core PRIVATE "HWY_DISABLED_TARGETS=(${unused})")
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(torch_includes ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_include_directories(trainer_core PUBLIC ${root})
target_include_directories(trainer_core SYSTEM PUBLIC ${torch_includes})
# No symbol of libtorch is used, but loading it is what brings in the CUDA kernels.
set(torch_libraries -Wl,--push-state,--no-as-needed ${torch_LIBRARY} -Wl,--pop-state
  ${torch_cpu_LIBRARY} ${c10_LIBRARY})
target_link_libraries(trainer_core PUBLIC
  ${torch_libraries} hwy::hwy nlohmann_json::nlohmann_json ZLIB::ZLIB)

# It speeds up convolutions and some products on a CPU. A build for GPUs can do without.
find_package(dnnl CONFIG QUIET)
if(dnnl_FOUND)
  target_sources(trainer_core PRIVATE cpu/onednn.cc)
  target_link_libraries(trainer_core PUBLIC DNNL::dnnl)
else()
  message(WARNING "oneDNN was not found, so the trainer's products on a CPU will use one thread.")
  target_sources(trainer_core PRIVATE cpu/no_onednn.cc)
endif()

# Only graphs need CUDA's headers. Without them, a GPU gets each pass's kernels one by one.
find_library(torch_cuda_LIBRARY torch_cuda)
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h
  PATH_SUFFIXES targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
if(torch_cuda_LIBRARY AND CUDA_INCLUDE_DIR)
  find_library(c10_cuda_LIBRARY c10_cuda REQUIRED)
  set_source_files_properties(cuda_graph.cc PROPERTIES
    COMPILE_DEFINITIONS LINEAL_CUDA COMPILE_OPTIONS "-isystem;${CUDA_INCLUDE_DIR}")
  target_link_libraries(trainer_core PUBLIC ${torch_cuda_LIBRARY} ${c10_cuda_LIBRARY})
endif()

add_executable(lineal-trainer
  data/array_files.cc data/corpus.cc data/dataset.cc data/split.cc data/table.cc
  main.cc models.cc)
target_link_libraries(lineal-trainer PRIVATE trainer_core)

# DuckDB's own CMake files hold the paths of the machine that built the package.
find_path(DUCKDB_INCLUDE_DIR duckdb.h)
find_library(DUCKDB_LIBRARY duckdb)
find_package(ICU QUIET COMPONENTS uc)
if(DUCKDB_INCLUDE_DIR AND DUCKDB_LIBRARY AND ICU_FOUND)
  target_sources(lineal-trainer PRIVATE
    data/csv.cc data/csv_cells.cc data/csv_rows.cc data/csv_sheet.cc data/unicode.cc)
  target_include_directories(lineal-trainer SYSTEM PRIVATE ${DUCKDB_INCLUDE_DIR})
  target_link_libraries(lineal-trainer PRIVATE ${DUCKDB_LIBRARY} ICU::uc)
else()
  message(WARNING "DuckDB or ICU was not found, so lineal-trainer will read no CSV and no UTF-16.")
  target_sources(lineal-trainer PRIVATE data/no_csv.cc)
endif()

# The same loop for users' models: `find_package(Lineal)` gives Lineal::trainer.
add_library(lineal_trainer SHARED)
target_compile_features(lineal_trainer INTERFACE cxx_std_20)
target_include_directories(lineal_trainer SYSTEM INTERFACE ${torch_includes})
target_link_libraries(lineal_trainer PRIVATE trainer_core INTERFACE ${torch_libraries})
# The user's compiler may come from another environment than this LibTorch and what it needs.
cmake_path(GET torch_LIBRARY PARENT_PATH torch_folder)
target_link_options(lineal_trainer INTERFACE LINKER:-rpath-link,${torch_folder})
set_target_properties(lineal_trainer PROPERTIES EXPORT_NAME trainer INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(lineal-trainer lineal_trainer)
install(TARGETS lineal_trainer EXPORT Lineal COMPONENT library LIBRARY DESTINATION lib
  INCLUDES DESTINATION include include/lineal)
install(FILES include/lineal/trainer.h DESTINATION include/lineal COMPONENT library)
install(FILES job.h layers.h model.h params.h pass.h task.h
  DESTINATION include/lineal/worker/trainer COMPONENT library)
install(EXPORT Lineal NAMESPACE Lineal:: FILE LinealConfig.cmake DESTINATION lib/cmake/Lineal
  COMPONENT library)

add_library(lineal_storage STATIC
  backup.cc database.cc folder_bytes.cc folder_client.cc folder_store.cc folder_transfer.cc history.cc
  manifest.cc queries.cc schema.cc sqlite.cc)
target_link_libraries(lineal_storage PUBLIC lineal_common absl::cord PRIVATE PkgConfig::sqlite PkgConfig::xxhash)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(lineal_storage PRIVATE hash_avx2.cc)
  set_source_files_properties(hash_avx2.cc PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

add_library(lineal_export STATIC tensorboard.cc wandb.cc)
target_link_libraries(lineal_export PUBLIC lineal_common PRIVATE absl::crc32c)
# It only passes lines on to Python.
set_source_files_properties(wandb.cc PROPERTIES COMPILE_OPTIONS -O0)

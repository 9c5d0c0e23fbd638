# Builds with Clang under the sanitizers that -DSANITIZER=address or thread chooses. Abseil, Protobuf
# and gRPC stay as conda-forge built them.
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
set(CMAKE_LINKER_TYPE MOLD)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SANITIZER)
set(prefix $ENV{CONDA_PREFIX})
set(CMAKE_PREFIX_PATH ${prefix})

# It takes GCC's C++ library, and spells the names of templates as GCC does.
set(flags "--target=${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu --gcc-toolchain=${prefix}")
string(APPEND flags " --sysroot=${prefix}/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu/sysroot")
set(CMAKE_C_FLAGS_INIT ${flags})
string(APPEND flags " -fclang-abi-compat=17 -O1 -gline-tables-only -fno-omit-frame-pointer -w")
# NDEBUG is part of the libraries' ABI. Hidden symbols keep them from calling our instrumented
# copies of their inline functions.
string(APPEND flags " -DNDEBUG -D_GLIBCXX_ASSERTIONS -fvisibility-inlines-hidden")
string(APPEND flags " -include ${CMAKE_CURRENT_LIST_DIR}/prebuilt_layout.h")
if(SANITIZER STREQUAL address)
  # The same build serves the fuzzer.
  string(APPEND flags " -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all")
else()
  string(APPEND flags " -fsanitize=thread")
endif()
set(CMAKE_CXX_FLAGS_INIT ${flags})
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${prefix}/lib -Wl,-rpath,${prefix}/lib")

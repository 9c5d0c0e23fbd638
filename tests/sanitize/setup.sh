# shellcheck shell=bash
# For the scripts behind `./dev sanitize` and `./dev fuzz`, which run in the repository's root.

# Builds the given targets under the sanitizer $1, address or thread, in the folder $build.
build_sanitized() {
  build=$PWD/build/$1
  [[ -f $build/build.ninja ]] ||
    cmake -S . -B "$build" -G Ninja --log-level=WARNING --toolchain tests/sanitize/toolchain.cmake \
      -DSANITIZER="$1" -DCMAKE_BUILD_TYPE=Sanitized -DLINEAL_TESTS=ON -DLINEAL_TRAINER=OFF
  ninja -C "$build" -j "$(nproc)" "${@:2}"
}

# Gives every sanitizer these options too.
set_sanitizer_options() {
  local all="external_symbolizer_path='$CONDA_PREFIX/bin/addr2line' allow_addr2line=1 handle_abort=1 $*"
  export ASAN_OPTIONS=$all UBSAN_OPTIONS="$all print_stacktrace=1"
  # What the prebuilt libraries do in memcpy or free is ordered by atomics that it cannot see.
  export TSAN_OPTIONS="$all ignore_noninstrumented_modules=1 atexit_sleep_ms=0"
  TSAN_OPTIONS+=" suppressions='$PWD/tests/sanitize/thread_suppressions.txt'"
}

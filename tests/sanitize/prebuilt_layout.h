// Comes before every file of a sanitized build. Under a sanitizer, the headers of Abseil and
// Protobuf add members and checks that their prebuilt libraries do not have.
#ifndef LINEAL_TESTS_SANITIZE_PREBUILT_LAYOUT_H_
#define LINEAL_TESTS_SANITIZE_PREBUILT_LAYOUT_H_

#if __has_include("absl/base/config.h")
#include "absl/base/config.h"
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
#endif

#endif  // LINEAL_TESTS_SANITIZE_PREBUILT_LAYOUT_H_

// Included first in sanitizer builds. Under ASan, Abseil's hash tables change
// their layout, which the prebuilt libraries know nothing of.

#ifndef TOOLS_BAZEL_SANITIZER_ABI_H_
#define TOOLS_BAZEL_SANITIZER_ABI_H_

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER

#endif  // TOOLS_BAZEL_SANITIZER_ABI_H_

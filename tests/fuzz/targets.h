// One fuzz target per parser. The first byte of an input selects the target:
//
//   y YAML             m manifest and plan   w watch stream   k kubeconfig
//   s label selector   p patch               t page token     i image reference

#ifndef TESTS_FUZZ_TARGETS_H_
#define TESTS_FUZZ_TARGETS_H_

#include <cstddef>
#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#endif  // TESTS_FUZZ_TARGETS_H_

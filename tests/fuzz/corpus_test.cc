#include <cstdint>
#include <filesystem>
#include <iostream>
#include <set>
#include <string>

#include "base/files.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/fuzz/targets.h"

namespace mutant {
namespace {

// The corpus contains the seed inputs and every input that has exposed a bug.
// Each target checks its own invariants and aborts on a violation.
TEST(CorpusTest, PassesEveryCorpusInput) {
  std::set<char> target_selectors;
  for (const auto& file :
       std::filesystem::directory_iterator("tests/fuzz/corpus")) {
    const std::string input = ValueOrThrow(ReadFile(file.path()));
    std::cerr << file.path() << "\n";
    EXPECT_EQ(LLVMFuzzerTestOneInput(
                  reinterpret_cast<const uint8_t*>(input.data()), input.size()),
              0);
    target_selectors.insert(input.at(0));
  }
  EXPECT_EQ(target_selectors.size(), 8);
}

}  // namespace
}  // namespace mutant

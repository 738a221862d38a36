// `./dev bench [--rounds=N] [SUITE...]`
#include <algorithm>
#include <exception>
#include <iostream>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "tests/benchmarks/suites.h"

int main(int argc, char** argv) {
  namespace bench = mutant::bench;
  using Suite = std::pair<std::string_view, void (*)(int)>;
  const std::vector<Suite> suites = {{"fleet", bench::RunFleetSuite},
                                     {"one-more", bench::RunAddVariantSuite},
                                     {"rates", bench::RunRatesSuite},
                                     {"shapes", bench::RunShapesSuite},
                                     {"preview", bench::RunPreviewSuite},
                                     {"polling", bench::RunPollingSuite},
                                     {"fairness", bench::RunFairnessSuite}};
  std::vector<Suite> selected_suites;
  int rounds = 3;
  for (std::string_view argument : std::span(argv, argc).subspan(1)) {
    if (const auto suite = std::ranges::find(suites, argument, &Suite::first);
        suite != suites.end()) {
      selected_suites.push_back(*suite);
    } else if (!absl::ConsumePrefix(&argument, "--rounds=") ||
               !absl::SimpleAtoi(argument, &rounds) || rounds < 1) {
      std::cerr << "usage: ./dev bench [--rounds=N]";
      for (const Suite& known_suite : suites)
        std::cerr << " [" << known_suite.first << "]";
      std::cerr << "\n";
      return 2;
    }
  }
  try {
    for (const auto& [name, run_suite] :
         selected_suites.empty() ? suites : selected_suites) {
      std::cerr << "Running " << name << "...\n";
      run_suite(rounds);
    }
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}

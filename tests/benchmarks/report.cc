#include "tests/benchmarks/report.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace mutant::bench {
namespace {

std::string FormatValue(double value) {
  return value >= 100 ? absl::StrFormat("%.0f", value)
                      : absl::StrFormat("%.3g", value);
}

}  // namespace

double ComputeMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) /
         2;
}

double MeasureSeconds(absl::FunctionRef<void()> operation) {
  const auto start = std::chrono::steady_clock::now();
  operation();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

void BenchmarkReport::AddSample(const std::string& row,
                                const std::string& column, double value) {
  if (!std::ranges::contains(rows_, row)) rows_.push_back(row);
  if (!std::ranges::contains(columns_, column)) columns_.push_back(column);
  samples_[{row, column}].push_back(value);
}

double BenchmarkReport::GetMedian(const std::string& row,
                                  const std::string& column) const {
  return ComputeMedian(samples_.at({row, column}));
}

void BenchmarkReport::CheckAtLeast(std::string_view description, double value,
                                   double target) {
  target_results_.push_back(absl::StrCat(
      value >= target ? "met" : "MISSED", ": ", description, " is ",
      FormatValue(value), " (at least ", FormatValue(target), ")"));
}

void BenchmarkReport::CheckAtMost(std::string_view description, double value,
                                  double target) {
  target_results_.push_back(absl::StrCat(
      value <= target ? "met" : "MISSED", ": ", description, " is ",
      FormatValue(value), " (at most ", FormatValue(target), ")"));
}

void BenchmarkReport::Print() const {
  std::cout << "\n| " << title_ << " | " << absl::StrJoin(columns_, " | ")
            << " |\n|---|"
            << absl::StrJoin(std::vector<std::string>(columns_.size(), "---|"),
                             "")
            << "\n";
  for (const std::string& row : rows_) {
    std::cout << "| " << row << " |";
    for (const std::string& column : columns_) {
      if (const auto samples = samples_.find({row, column});
          samples != samples_.end()) {
        const auto [minimum, maximum] = std::ranges::minmax(samples->second);
        const double median = ComputeMedian(samples->second);
        std::cout << " " << FormatValue(median)
                  << (maximum > minimum && median > 0
                          ? absl::StrFormat(" ±%.0f%%",
                                            50 * (maximum - minimum) / median)
                          : "");
      }
      std::cout << " |";
    }
    std::cout << "\n";
  }
  std::cout << "\n";
  for (const std::string& target_result : target_results_)
    std::cout << "- " << target_result << "\n";
  std::cout << std::flush;
}

}  // namespace mutant::bench

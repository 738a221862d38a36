#ifndef TESTS_BENCHMARKS_REPORT_H_
#define TESTS_BENCHMARKS_REPORT_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"

namespace mutant::bench {

// The measurements of one suite: a table with one sample per cell and round.
class BenchmarkReport {
 public:
  explicit BenchmarkReport(std::string title) : title_(std::move(title)) {}

  void AddSample(const std::string& row, const std::string& column,
                 double value);
  double GetMedian(const std::string& row, const std::string& column) const;

  // Compares `value` with `target` and records the result for Print. A missed
  // target does not fail the run.
  void CheckAtLeast(std::string_view description, double value, double target);
  void CheckAtMost(std::string_view description, double value, double target);

  // Prints a Markdown table. Each cell is the median ± half the range, as a
  // percentage of the median.
  void Print() const;

 private:
  std::string title_;
  std::vector<std::string> rows_;
  std::vector<std::string> columns_;
  std::map<std::pair<std::string, std::string>, std::vector<double>> samples_;
  std::vector<std::string> target_results_;
};

double ComputeMedian(std::vector<double> values);

// Runs `operation` and returns the elapsed wall time in seconds.
double MeasureSeconds(absl::FunctionRef<void()> operation);

}  // namespace mutant::bench

#endif  // TESTS_BENCHMARKS_REPORT_H_

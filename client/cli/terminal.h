// Human-readable output. Control characters in the text are replaced.

#ifndef CLIENT_CLI_TERMINAL_H_
#define CLIENT_CLI_TERMINAL_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/client.h"

namespace mutant::cli {

void PrintLine(std::string_view text);
// These write to standard error.
void PrintWarning(std::string_view text);
void PrintError(std::string_view text);

// Returned by a command that has already printed its error messages.
inline absl::Status MakeAlreadyReportedError() {
  return absl::UnknownError("");
}

// If standard output is a terminal, prints a line that the next output
// overwrites. Otherwise equivalent to PrintLine.
void PrintProgress(std::string_view text);

// Prints rows in aligned columns. Column widths never shrink between calls to
// Flush.
class Table {
 public:
  explicit Table(std::string indent = "") : indent_(std::move(indent)) {}

  void AddRow(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  // Adds a "Name: value" row, unless `value` is empty.
  void AddField(std::string_view name, const std::string& value) {
    if (!value.empty()) AddRow({absl::StrCat(name, ":"), value});
  }
  void Flush();

 private:
  std::string indent_;
  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> widths_;
};

// Formats the elapsed time, such as "45s", "12m", "3h" or "20d".
std::string FormatAge(absl::Time start_time);
std::string FormatAge(std::string_view timestamp);

// Returns the lowercase kind and the name, such as "mutation/shop".
std::string FormatResourceName(std::string_view kind, std::string_view name);

// Returns the lowercase outcome, such as "created" or "unchanged".
std::string FormatOutcome(v1::Outcome outcome);

inline std::string_view GetDryRunSuffix(bool dry_run) {
  return dry_run ? " (dry run)" : "";
}

}  // namespace mutant::cli

#endif  // CLIENT_CLI_TERMINAL_H_

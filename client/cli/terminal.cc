#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <ostream>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "client/client.h"
#include "manifest/json/json.h"

namespace mutant::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool IsStdoutTerminal() {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) == 1;
  return kIsTerminal;
}

bool progress_line_visible = false;

void WriteLine(std::ostream& out, std::string_view prefix,
               std::string_view text) {
  if (std::exchange(progress_line_visible, false))
    std::cout << kEraseLine << std::flush;
  out << prefix << ReplaceControlCharacters(text) << "\n" << std::flush;
}

}  // namespace

void PrintLine(std::string_view text) { WriteLine(std::cout, "", text); }

void PrintWarning(std::string_view text) {
  WriteLine(std::cerr, "warning: ", text);
}

void PrintError(std::string_view text) {
  WriteLine(std::cerr, "error: ", text);
}

void PrintProgress(std::string_view text) {
  if (!IsStdoutTerminal()) {
    PrintLine(text);
    return;
  }
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  std::cout << kEraseLine
            << TruncateString(ReplaceControlCharacters(text),
                              (size.ws_col > 20 ? size.ws_col : 80) - 4)
            << std::flush;
  progress_line_visible = true;
}

void Table::Flush() {
  for (const std::vector<std::string>& row : rows_) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (auto [cell, width] : std::views::zip(row, widths_))
      width = std::max(width, cell.size());
  }
  for (const std::vector<std::string>& row : std::exchange(rows_, {})) {
    std::string line = indent_;
    for (const auto [cell, width] : std::views::zip(row, widths_))
      absl::StrAppend(&line, cell, std::string(width - cell.size() + 3, ' '));
    PrintLine(absl::StripTrailingAsciiWhitespace(line));
  }
}

std::string FormatAge(absl::Time start_time) {
  const int64_t seconds =
      std::max<int64_t>(absl::ToInt64Seconds(absl::Now() - start_time), 0);
  for (const auto& [unit_seconds, suffix] :
       {std::pair<int64_t, const char*>{86400, "d"}, {3600, "h"}, {60, "m"}}) {
    if (seconds >= 2 * unit_seconds)
      return absl::StrCat(seconds / unit_seconds, suffix);
  }
  return absl::StrCat(seconds, "s");
}

std::string FormatAge(std::string_view timestamp) {
  return FormatAge(ParseTimestamp(timestamp).value_or(absl::Now()));
}

std::string FormatResourceName(std::string_view kind, std::string_view name) {
  return absl::StrCat(absl::AsciiStrToLower(kind), "/", name);
}

std::string FormatOutcome(v1::Outcome outcome) {
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::Outcome_Name(outcome), "OUTCOME_"));
}

}  // namespace mutant::cli

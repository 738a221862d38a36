#include "base/log.h"

#include <cstdio>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"

namespace mutant {
namespace {

void WriteLogEntry(std::string_view level, std::string_view message,
                   LogFields fields) {
  nlohmann::ordered_json entry = {
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(),
                                absl::UTCTimeZone())},
      {"level", level},
      {"message", message}};
  for (const auto& [name, value] : fields) entry[name] = value;
  const std::string line =
      entry.dump(-1, ' ', /*ensure_ascii=*/true,
                 nlohmann::json::error_handler_t::replace) +
      "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

class JsonLogSink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() < absl::LogSeverity::kWarning) return;
    WriteLogEntry(
        absl::AsciiStrToLower(absl::LogSeverityName(entry.log_severity())),
        entry.text_message(), {{"source", entry.source_basename()}});
  }
};

}  // namespace

void LogInfo(std::string_view message, LogFields fields) {
  WriteLogEntry("info", message, fields);
}

void LogWarning(std::string_view message, LogFields fields) {
  WriteLogEntry("warning", message, fields);
}

void LogError(std::string_view message, LogFields fields) {
  WriteLogEntry("error", message, fields);
}

void CaptureLibraryLogs() {
  static absl::NoDestructor<JsonLogSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

}  // namespace mutant

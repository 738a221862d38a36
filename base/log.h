// Structured logging: one JSON object per line on stderr. Thread-safe.

#ifndef BASE_LOG_H_
#define BASE_LOG_H_

#include <initializer_list>
#include <string_view>
#include <utility>

namespace mutant {

using LogFields =
    std::initializer_list<std::pair<std::string_view, std::string_view>>;

// `message` must be a constant; pass variable data in `fields`. Never log a
// token.
void LogInfo(std::string_view message, LogFields fields = {});
void LogWarning(std::string_view message, LogFields fields = {});
void LogError(std::string_view message, LogFields fields = {});

// Redirects Abseil log entries of severity WARNING or higher, such as gRPC's,
// to this format. Call at most once.
void CaptureLibraryLogs();

}  // namespace mutant

#endif  // BASE_LOG_H_

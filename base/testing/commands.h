// Runs commands, inspects processes and polls for conditions in tests.

#ifndef BASE_TESTING_COMMANDS_H_
#define BASE_TESTING_COMMANDS_H_

#include <cstdint>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/process.h"

namespace mutant {

struct CommandResult {
  int exit_code = -1;
  std::string standard_output;
  std::string standard_error;

  friend std::ostream& operator<<(std::ostream& out,
                                  const CommandResult& result) {
    return out << "exit code " << result.exit_code << "\n"
               << result.standard_output << result.standard_error;
  }
};

// Both throw if the program does not start. RunCommand times out after five
// minutes, with exit code -1.
std::unique_ptr<Process> StartProcess(const Command& command);
CommandResult RunCommand(const Command& command);

// Returns the standard output. Throws if the exit code is not 0.
std::string RunCommandOrThrow(const Command& command);

// Returns the absolute path of a build output, such as "server/mutantd".
std::string GetBuildOutputPath(std::string_view path);

// Returns a currently unused loopback port: `preferred_port`, if it is unused.
int FindFreePort(int preferred_port = 0);

// Returns a field of /proc/PID/status, such as VmRSS or VmHWM, in MiB.
double ReadProcessMemoryMib(pid_t pid, std::string_view field);
// Counts the entries of a subdirectory of /proc/PID, such as fd or task.
int64_t CountProcEntries(pid_t pid, std::string_view subdirectory);

// Polls until `condition` is true. After `timeout`, throws an error that
// contains `description`.
void WaitUntil(std::string_view description,
               absl::FunctionRef<bool()> condition,
               absl::Duration timeout = absl::Seconds(90));

// Returns the value of `result`. Throws if it is an error.
template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

}  // namespace mutant

#endif  // BASE_TESTING_COMMANDS_H_

#ifndef BASE_PROCESS_H_
#define BASE_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/files.h"

namespace mutant {

// A program and its arguments. No shell is involved.
struct Command {
  std::vector<std::string> arguments;
  // Added to the parent's environment, overriding variables of the same name.
  std::map<std::string, std::string> environment = {};
  // The content of the child's stdin.
  std::string input = {};
};

// A child process whose stdout and stderr are captured in memory. It receives
// SIGKILL when this object is destroyed, or when the thread that started it
// exits for any reason (PR_SET_PDEATHSIG).
class Process {
 public:
  // NOT_FOUND: the program is not on PATH.
  static absl::StatusOr<std::unique_ptr<Process>> Start(const Command& command);
  ~Process();

  // Returns the exit code (128 + the signal number if a signal terminated the
  // process), or nullopt if it is still running after `timeout`.
  std::optional<int> Wait(absl::Duration timeout);
  // Signals the child's process group. No-op once Wait has observed its exit.
  void SendSignal(int signal);

  // Return all output captured so far.
  std::string ReadStdout() const;
  std::string ReadStderr() const;
  pid_t pid() const { return pid_; }

 private:
  Process() = default;

  pid_t pid_ = -1;
  FileDescriptor stdout_file_;
  FileDescriptor stderr_file_;
  std::optional<int> exit_code_;
};

}  // namespace mutant

#endif  // BASE_PROCESS_H_

#ifndef TESTS_HARNESS_DAEMON_H_
#define TESTS_HARNESS_DAEMON_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/process.h"
#include "base/testing/temp_directory.h"

namespace mutant {

// A real mutantd process, whose data directory and loopback ports persist
// across restarts. It does not inherit the user's kubeconfig or tokens.
class Daemon {
 public:
  explicit Daemon(int preferred_port = 0);

  // Makes Start run another build of mutantd.
  void set_binary_path(std::string path) { binary_path_ = std::move(path); }

  // Returns once mutantd is serving. Throws with its log if it exits first.
  void Start(std::vector<std::string> flags);
  // Reuses the flags of the previous Start.
  void Start() { Start(flags_); }
  // Sends SIGTERM and returns the exit code, or -1 after a 30 s timeout.
  int Stop();
  void Kill();
  bool running() const { return process_ != nullptr; }
  Process& process() { return *process_; }

  const std::string& address() const { return address_; }
  const std::string& http_address() const { return http_address_; }
  std::string data_directory() const { return temp_directory_ / "data"; }
  std::string ReadAdminToken() const;
  // Returns the concatenated logs of all runs.
  std::string GetLog() const;

  // Targets this server. An empty `token` means the admin token.
  Command MakeMutantctlCommand(std::vector<std::string> arguments,
                               std::string input = "",
                               std::string token = "") const;
  // `method` has the form "MutationService/PutVariant".
  Command MakeGrpcurlCommand(const std::string& method, const std::string& json,
                             const std::string& token) const;

 private:
  TempDirectory temp_directory_;
  const std::string address_;
  const std::string http_address_;
  std::string binary_path_;
  std::vector<std::string> flags_;
  std::string previous_logs_;
  std::unique_ptr<Process> process_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_DAEMON_H_

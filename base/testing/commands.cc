#include "base/testing/commands.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"

namespace mutant {
namespace {

// Returns false if a process in this network namespace has reserved `port`. The
// reservation is an abstract Unix socket, which stays open until exit.
bool ReservePort(int port) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  absl::StrCat("mutantd-test-port-", port)
      .copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) ==
      0)
    return true;
  close(fd);
  return false;
}

}  // namespace

std::unique_ptr<Process> StartProcess(const Command& command) {
  return ValueOrThrow(Process::Start(command));
}

CommandResult RunCommand(const Command& command) {
  const std::unique_ptr<Process> process = StartProcess(command);
  return {process->Wait(absl::Minutes(5)).value_or(-1), process->ReadStdout(),
          process->ReadStderr()};
}

std::string RunCommandOrThrow(const Command& command) {
  CommandResult result = RunCommand(command);
  if (result.exit_code != 0) {
    throw std::runtime_error(absl::StrCat(absl::StrJoin(command.arguments, " "),
                                          " failed: ", result.standard_output,
                                          result.standard_error));
  }
  return std::move(result.standard_output);
}

std::string GetBuildOutputPath(std::string_view path) {
  // Tests run in their runfiles directory. The demo and the benchmarks run in
  // the workspace root.
  const bool in_test = !GetEnvironmentVariable("TEST_SRCDIR").empty();
  return std::filesystem::absolute(
      absl::StrCat(in_test ? "" : "bazel-bin/", path));
}

int FindFreePort(int preferred_port) {
  // The reservation keeps concurrent tests from selecting the same port.
  // Stay below the ephemeral port range, so that no outgoing connection takes
  // the port before its server binds it or while that server restarts.
  absl::BitGen random;
  for (int port = preferred_port;; port = 0) {
    if (port == 0) port = absl::Uniform(random, 10'000, 32'000);
    const FileDescriptor probe_socket(
        socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = {
        AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    if (bind(probe_socket.get(), reinterpret_cast<const sockaddr*>(&address),
             sizeof(address)) == 0 &&
        ReservePort(port))
      return port;
  }
}

void WaitUntil(std::string_view description,
               absl::FunctionRef<bool()> condition, absl::Duration timeout) {
  const absl::Time start = absl::Now();
  while (!condition()) {
    const absl::Duration elapsed = absl::Now() - start;
    if (elapsed > timeout)
      throw std::runtime_error(
          absl::StrCat("timed out waiting for ", description));
    absl::SleepFor(std::clamp(elapsed / 20, absl::Milliseconds(2),
                              absl::Milliseconds(100)));
  }
}

double ReadProcessMemoryMib(pid_t pid, std::string_view field) {
  const std::string status =
      ValueOrThrow(ReadFile(absl::StrCat("/proc/", pid, "/status")));
  return std::stod(status.substr(status.find(field) + field.size() + 1)) / 1024;
}

int64_t CountProcEntries(pid_t pid, std::string_view subdirectory) {
  return std::distance(std::filesystem::directory_iterator(
                           absl::StrCat("/proc/", pid, "/", subdirectory)),
                       {});
}

}  // namespace mutant

#include "base/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"

namespace mutant {
namespace {

std::vector<std::string> BuildEnvironment(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.environment.contains(text.substr(0, text.find('='))))
      entries.push_back(text);
  }
  for (const auto& [name, value] : command.environment) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
  return entries;
}

std::vector<char*> MakeNullTerminatedArray(
    const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings)
    pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

FileDescriptor CreateMemoryFile() {
  return FileDescriptor(memfd_create("process", MFD_CLOEXEC));
}

// Reopens the file through /proc, because reading from `file` would move the
// file offset that it shares with the child.
std::string ReadMemoryFile(const FileDescriptor& file) {
  return ReadFile(absl::StrCat("/proc/self/fd/", file.get()), size_t{1} << 30)
      .value_or("");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Process>> Process::Start(
    const Command& command) {
  const std::string& program = command.arguments.at(0);
  const std::vector<std::string> environment = BuildEnvironment(command);
  const std::vector<char*> argv = MakeNullTerminatedArray(command.arguments);
  const std::vector<char*> envp = MakeNullTerminatedArray(environment);

  std::unique_ptr<Process> process(new Process);
  process->stdout_file_ = CreateMemoryFile();
  process->stderr_file_ = CreateMemoryFile();
  const FileDescriptor input = CreateMemoryFile();
  int pipe_fds[2];
  if (pwrite(input.get(), command.input.data(), command.input.size(), 0) < 0 ||
      pipe2(pipe_fds, O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, program);
  }
  // A successful exec closes the pipe. On failure, the child writes its errno.
  const FileDescriptor errno_reader(pipe_fds[0]);
  FileDescriptor errno_writer(pipe_fds[1]);

  process->pid_ = fork();
  if (process->pid_ < 0) return absl::ErrnoToStatus(errno, program);
  if (process->pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);  // Only the parent gets Ctrl-C; it orders the shutdown.
    sigset_t empty_mask;
    sigemptyset(&empty_mask);
    pthread_sigmask(SIG_SETMASK, &empty_mask, nullptr);
    dup2(input.get(), STDIN_FILENO);
    dup2(process->stdout_file_.get(), STDOUT_FILENO);
    dup2(process->stderr_file_.get(), STDERR_FILENO);
    execvpe(argv[0], argv.data(), envp.data());
    const int error = errno;
    _exit(write(errno_writer.get(), &error, sizeof(error)) < 0 ? 126 : 127);
  }
  errno_writer = FileDescriptor();
  int error = 0;
  if (TEMP_FAILURE_RETRY(read(errno_reader.get(), &error, sizeof(error))) > 0) {
    return absl::ErrnoToStatus(error, program);
  }
  return process;
}

Process::~Process() {
  if (pid_ <= 0) return;
  SendSignal(SIGKILL);
  Wait(absl::InfiniteDuration());
}

std::optional<int> Process::Wait(absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  while (!exit_code_.has_value()) {
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) != 0) {
      exit_code_ =
          WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else if (absl::Now() < deadline) {
      absl::SleepFor(absl::Milliseconds(1));
    } else {
      break;
    }
  }
  return exit_code_;
}

void Process::SendSignal(int signal) {
  if (!exit_code_.has_value()) kill(-pid_, signal);
}

std::string Process::ReadStdout() const { return ReadMemoryFile(stdout_file_); }

std::string Process::ReadStderr() const { return ReadMemoryFile(stderr_file_); }

}  // namespace mutant

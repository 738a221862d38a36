// `./dev node`: runs a command beside mutantd and a node with real pods.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/testing/commands.h"
#include "tests/harness/control_plane.h"
#include "tests/harness/daemon.h"
#include "tests/node/node.h"

namespace mutant {
namespace {

// Returns the exit code of `command`, which inherits the terminal.
int RunBesideNode(const std::vector<std::string>& command) {
  const ControlPlane control_plane({.for_real_node = true});
  const Node node(control_plane);
  Daemon daemon;
  daemon.Start({"--kubeconfig", control_plane.kubeconfig(), "--kinds",
                "Mutation,MutantDeployment,ControllerState,UnlockNode,KCD,"
                "Master,CoderControlPlane"});
  std::cerr << "The node is Ready. Images: " << kNodeRegistry
            << "/app:1, app:2 and app:crashes. Ingress: 127.0.0.1:80.\n";

  std::vector<std::string> arguments = {
      "env", "KUBECONFIG=" + control_plane.kubeconfig(),
      "MUTANT_SERVER=" + daemon.address(),
      "MUTANT_TOKEN=" + daemon.ReadAdminToken(),
      absl::StrCat("PATH=", GetBuildOutputPath("client/cli"), ":",
                   GetBuildOutputPath("server"), ":",
                   GetEnvironmentVariable("PATH"))};
  arguments.append_range(command);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(),
                         [](std::string& argument) { return argument.data(); });
  pid_t pid = 0;
  CHECK_EQ(posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ),
           0);
  int status = 0;
  PCHECK(waitpid(pid, &status, 0) == pid);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

}  // namespace
}  // namespace mutant

int main(int argc, char** argv) {
  try {
    return mutant::RunBesideNode({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}

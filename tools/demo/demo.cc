// `./dev demo`: runs mutantd and examples/shop.yaml on a temporary local
// control plane.
#include <exception>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/stop_signals.h"
#include "base/testing/commands.h"
#include "tests/harness/control_plane.h"
#include "tests/harness/daemon.h"

namespace mutant {
namespace {

void RunAndPrintCommand(const Command& command) {
  std::vector<std::string> arguments = command.arguments;
  arguments[0] = std::filesystem::path(arguments[0]).filename();
  std::cout << "\n$ " << absl::StrJoin(arguments, " ") << "\n" << std::flush;
  std::cout << RunCommandOrThrow(command) << std::flush;
}

void PrintUsageHints(const ControlPlane& control_plane, const Daemon& daemon) {
  const std::string env_file = control_plane.temp_directory().WriteFile(
      "demo.env",
      absl::StrCat("export PATH='", GetBuildOutputPath("client/cli"), ":",
                   GetBuildOutputPath("server"), ":",
                   GetEnvironmentVariable("MUTANTD_ENV"), "/bin':\"$PATH\"\n",
                   "export KUBECONFIG='", control_plane.kubeconfig(), "'\n",
                   "export MUTANT_SERVER=", daemon.address(), "\n",
                   "export MUTANT_TOKEN=", daemon.ReadAdminToken(), "\n"));
  std::cout << "\nIn another terminal, try:\n\n  source " << env_file << R"(
  mutantctl variant set shop eu --env REGION=eu --instances 2 --wait
  mutantctl describe mut shop
  kubectl delete deployment shop-us && kubectl get deployments
  grpcurl -plaintext "$MUTANT_SERVER" describe mutant.v1.MutationService

No containers run: a fake kubelet marks Pods ready, unless their image name
contains "crashes" or "never-starts".
Press Ctrl-C to stop all processes and delete their data.
)" << std::flush;
}

void RunDemo(bool wait_for_signal) {
  StopSignalWaiter signals;
  std::cout << "Starting etcd, kube-apiserver and kube-controller-manager on "
               "loopback...\n"
            << std::flush;
  const ControlPlane control_plane({});
  Daemon daemon(50051);
  daemon.Start({"--kubeconfig", control_plane.kubeconfig(), "--kinds",
                "Mutation,MutantDeployment,ControllerState,UnlockNode,KCD,"
                "Master,CoderControlPlane"});
  std::cout << "mutantd is serving on " << daemon.address() << "\n";

  RunAndPrintCommand(daemon.MakeMutantctlCommand(
      {"apply", "-f", "examples/shop.yaml", "--wait"}));
  RunAndPrintCommand(daemon.MakeMutantctlCommand({"get", "mut"}));
  RunCommandOrThrow(control_plane.MakeKubectlCommand(
      {"wait", "--for=condition=Ready", "mut/shop"}));
  RunAndPrintCommand(control_plane.MakeKubectlCommand({"get", "mut"}));
  RunAndPrintCommand(control_plane.MakeKubectlCommand({"get", "deployments"}));
  if (wait_for_signal) {
    PrintUsageHints(control_plane, daemon);
    signals.Wait();
  }
  if (daemon.Stop() != 0)
    throw std::runtime_error("mutantd exited with a nonzero code; log:\n" +
                             daemon.GetLog());
}

}  // namespace

}  // namespace mutant

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && std::string_view(argv[1]) != "--exit")) {
    std::cerr << "usage: ./dev demo [--exit]\n";
    return 2;
  }
  try {
    mutant::RunDemo(/*wait_for_signal=*/argc == 1);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}

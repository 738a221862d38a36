// Records the snapshot that upgrade_test starts from, with a released mutantd.
// Run it in the repository root after `./dev build`:
//
//   record_snapshot RELEASED_MUTANTD OUTPUT_DIRECTORY

#include <filesystem>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/testing/commands.h"
#include "tests/harness/control_plane.h"
#include "tests/harness/daemon.h"
#include "tests/harness/test_registry.h"
#include "tests/harness/test_vault.h"
#include "tests/upgrade/snapshot.h"

namespace mutant {
namespace {

void RecordSnapshot(const std::string& mutantd_path,
                    const std::string& output_directory) {
  ControlPlane control_plane(
      {.crds = RunCommandOrThrow({{mutantd_path, "crds"}})});
  const auto run_kubectl = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"-n", kSnapshotNamespace});
    RunCommandOrThrow(control_plane.MakeKubectlCommand(std::move(arguments)));
  };
  run_kubectl({"create", "namespace", kSnapshotNamespace});
  run_kubectl({"create", "configmap", "settings", "--from-literal=MODE=live"});
  const TestVault vault(control_plane, kSnapshotNamespace);
  TestRegistry registry(kSnapshotRegistryPort);
  PushSnapshotImage(registry);

  Daemon daemon;
  daemon.set_binary_path(mutantd_path);
  const auto run_mutantctl = [&](std::vector<std::string> arguments,
                                 const std::string& input = "") {
    arguments.insert(arguments.end(), {"-n", kSnapshotNamespace});
    RunCommandOrThrow(daemon.MakeMutantctlCommand(std::move(arguments), input));
  };
  const auto make_client = [&] {
    return client::Client(
        {.server = daemon.address(), .token = daemon.ReadAdminToken()});
  };
  const std::vector<std::string> flags =
      MakeSnapshotFlags(control_plane.kubeconfig());
  daemon.Start(flags);
  run_mutantctl({"apply", "-f", "-", "--wait"},
                absl::StrReplaceAll(
                    ValueOrThrow(ReadFile("tests/upgrade/manifests.yaml")),
                    {{"REGISTRY_HOST", registry.host()},
                     {"VAULT_ADDRESS", vault.address()}}));
  run_mutantctl({"variant", "set", "shop", "tenant", "--wait"});
  run_mutantctl({"token", "rotate", "shop"});
  CHECK_EQ(daemon.Stop(), 0);

  std::vector<std::string> ha_flags = flags;
  ha_flags.emplace_back("--ha");
  daemon.Start(ha_flags);
  ValueOrThrow(make_client().PutVariant(MakeReplicatedWrite()));
  // Wait until no resource has a pending step or status write.
  Json objects;
  WaitUntil("the cluster state to stop changing", [&] {
    absl::SleepFor(absl::Seconds(3));
    const Json previous_objects =
        std::exchange(objects, DumpClusterObjects(control_plane));
    return objects == previous_objects;
  });
  CHECK_EQ(daemon.Stop(), 0);

  // An acknowledged write that has not reached the cluster.
  daemon.Start({"--offline"});
  run_mutantctl({"variant", "set", "shop", "pending"});
  const Json resources = DumpStoredResources(make_client());
  CHECK_EQ(daemon.Stop(), 0);

  std::filesystem::create_directories(output_directory);
  std::filesystem::copy(daemon.data_directory(), output_directory + "/data");
  CHECK_OK(WritePrivateFile(output_directory + "/resources.json",
                            PrintIndentedJson(resources)));
  const auto format_object = [](std::string* out, const Json& object) {
    out->append(PrintJson(object));
  };
  CHECK_OK(WritePrivateFile(
      output_directory + "/objects.json",
      absl::StrCat("[\n", absl::StrJoin(objects, ",\n", format_object),
                   "\n]\n")));
}

}  // namespace
}  // namespace mutant

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: record_snapshot RELEASED_MUTANTD OUTPUT_DIRECTORY\n";
    return 2;
  }
  mutant::RecordSnapshot(argv[1], argv[2]);
}

// Tests the command lines of mutantctl and mutantd without a cluster.
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class CliTest : public DaemonTest {
 protected:
  void SetUp() override { daemon.Start({"--offline"}); }

  static CommandResult RunMutantd(std::vector<std::string> arguments,
                                  const std::string& input = "") {
    arguments.insert(arguments.begin(), GetBuildOutputPath("server/mutantd"));
    return mutant::RunCommand({std::move(arguments), {}, input});
  }

  TempDirectory temp_directory;
  std::string example_yaml = ValueOrThrow(ReadFile("examples/shop.yaml"));
};

TEST_F(CliTest, PrintsApplyOutcomeAndOfflineWarning) {
  const CommandResult first_apply =
      RunMutantctl({"apply", "-f", "examples/shop.yaml"});
  EXPECT_EQ(first_apply.standard_output, "mutation/shop created\n");
  EXPECT_THAT(
      first_apply,
      ExitsWith(
          0, "warning: mutation/shop is stored but not applied: offline mode"));
  EXPECT_EQ(RunMutantctl({"apply", "-f", "examples/shop.yaml"}).standard_output,
            "mutation/shop unchanged\n");
  EXPECT_EQ(
      ApplyManifest(MakeMutationManifest("shop"), {"--prune", "--dry-run"})
          .standard_output,
      "mutation/shop configured (dry run)\n  3 Deployments would be deleted: "
      "shop-asia, shop-canary, shop-us\n");
  EXPECT_THAT(GetStoredVariantLabels("shop"), SizeIs(3));
  EXPECT_THAT(RunMutantctl({"wait", "mut/shop"}), ExitsWith(1, "offline mode"));
}

TEST_F(CliTest, KeepsAndListsVariantsMissingFromManifest) {
  ApplyManifest(MakeMutationManifest("shop"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "eu", "--env", "A=b=c",
                            "--env", "B="}),
              ExitsWith(0, "variant eu created"));
  EXPECT_THAT(ApplyManifest(MakeMutationManifest("shop")),
              ExitsWith(0, "unchanged; kept variant eu"));
  EXPECT_EQ(
      GetStoredManifest("shop")["spec"]["variants"],
      ParseYamlValue("[{label: eu, instances: 1, env: {A: b=c, B: ''}}]"));
  EXPECT_THAT(ApplyManifest(MakeMutationManifest("shop"), {"--prune"}),
              ExitsWith(0, "configured"));
  EXPECT_THAT(RunMutantctl({"variant", "rm", "shop", "eu"}),
              ExitsWith(1, R"(has no variant "eu")"));
  EXPECT_THAT(RunMutantctl({"variant", "rm", "shop", "eu", "--ignore-missing"}),
              ExitsWith(0, "unchanged"));
}

TEST_F(CliTest, DeletesNothingOnDryRunAndRollsBackDeletion) {
  RunMutantctl({"apply", "-f", "examples/shop.yaml"});
  EXPECT_EQ(RunMutantctl({"variant", "rm", "shop", "us", "--dry-run"})
                .standard_output,
            "mutation/shop variant us deleted (dry run)\n  1 Deployment would "
            "be deleted: shop-us\n");
  EXPECT_EQ(
      RunMutantctl({"delete", "mut", "shop", "--dry-run"}).standard_output,
      "mutation/shop deleted (dry run)\n  3 Deployments would be deleted: "
      "shop-asia, shop-canary, shop-us\n");
  EXPECT_THAT(GetStoredVariantLabels("shop"), SizeIs(3));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us", "--env", "A"}),
              ExitsWith(2, "is not NAME=VALUE"));
  EXPECT_THAT(RunMutantctl({"variant", "rm", "md/shop", "us"}),
              ExitsWith(2, "supports only kind Mutation"));
  ASSERT_THAT(RunMutantctl({"delete", "mut", "shop"}), ExitsWith(0, "deleted"));
  EXPECT_EQ(RunMutantctl({"rollback", "mut", "shop"}).standard_output,
            "mutation/shop rolled back to revision 1\n");
}

TEST_F(CliTest, ReportsFileLineAndFieldOfInvalidManifest) {
  temp_directory.WriteFile("a.yaml", PrintJson(MakeMutationManifest("good")));
  const std::string file = temp_directory.WriteFile(
      "b.yaml",
      absl::StrReplaceAll(example_yaml, {{"instances: 2", "instance: 2"}}));
  EXPECT_THAT(
      RunMutantctl({"apply", "-f", temp_directory.path()}),
      ExitsWith(1, file + ":29: spec.variants[0].instance: unknown field"));
  EXPECT_THAT(RunMutantctl({"get", "mut"}), ExitsWith(0, "No resources found"));
  EXPECT_THAT(RunMutantctl({"apply", "-f", "-"},
                           "apiVersion: apps/v1\nkind: Deployment\n"),
              ExitsWith(1, R"(<stdin>:2: kind: "Deployment" is not one of)"));
  EXPECT_THAT(RunMutantctl({"apply", "-f", "-"}, "# nothing\n"),
              ExitsWith(1, "no resources"));
  EXPECT_THAT(
      RunMutantctl({"apply", "-f", "-"}, example_yaml + "---\n" + example_yaml),
      ExitsWith(1, "appears more than once"));
}

TEST_F(CliTest, RoundTripsGetOutputThroughApply) {
  Json manifest = MakeMutationManifest(
      "shop",
      R"([{label: "007", instances: 1, env: {A: "off", B: "1.10", C: "", D: "a\nb"}}])");
  GetBaseContainer(manifest)["securityContext"]["runAsUser"] = 1000680000;
  ApplyManifest(manifest);
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop", "-o", "yaml"}),
              ExitsWith(0, "runAsUser: 1000680000\n"));
  for (const char* format : {"yaml", "json"}) {
    EXPECT_THAT(
        RunMutantctl(
            {"apply", "-f", "-"},
            RunMutantctl({"get", "mut", "shop", "-o", format}).standard_output),
        ExitsWith(0, "unchanged"));
    EXPECT_THAT(
        RunMutantctl(
            {"apply", "-f", "-"},
            RunMutantctl({"get", "mutations", "-o", format}).standard_output),
        ExitsWith(0, "unchanged"));
  }
}

TEST_F(CliTest, WatchesChangesAndSanitizesControlCharacters) {
  ApplyManifest(MakeMutationManifest(
      "shop", R"([{label: eu, instances: 1, env: {A: "\e[2J"}}])"));
  const CommandResult describe_result =
      RunMutantctl({"describe", "mut", "shop"});
  EXPECT_THAT(describe_result, ExitsWith(0, "A= [2J"));
  const std::unique_ptr<Process> watch =
      StartProcess(daemon.MakeMutantctlCommand({"get", "mut", "-w", "-A"}));
  ASSERT_WAIT_UNTIL(watch->ReadStdout(),
                    AllOf(HasSubstr("NAMESPACE"), HasSubstr("Offline")));
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}),
              ExitsWith(0, "mutation/shop deleted"));
  ASSERT_WAIT_UNTIL(watch->ReadStdout(), HasSubstr("Deleted"));
}

TEST_F(CliTest, FindsGeneratedAdminTokenInDefaultDataDirectory) {
  const std::string address = absl::StrCat("127.0.0.1:", FindFreePort());
  const std::map<std::string, std::string> environment = {
      {"HOME", temp_directory.path()},
      {"XDG_DATA_HOME", ""},
      {"KUBECONFIG", ""},
      {"KUBERNETES_SERVICE_HOST", ""}};
  const std::unique_ptr<Process> server =
      StartProcess({{GetBuildOutputPath("server/mutantd"), "--listen", address},
                    environment});
  ASSERT_WAIT_UNTIL(
      server->ReadStderr(),
      AllOf(HasSubstr("no cluster is configured"), HasSubstr("serving")));
  EXPECT_THAT(mutant::RunCommand({{GetBuildOutputPath("client/cli/mutantctl"),
                                   "--server", address, "get", "mut"},
                                  environment}),
              ExitsWith(0, "No resources"));
  EXPECT_EQ(std::filesystem::status(temp_directory /
                                    ".local/share/mutantd/admin.token")
                .permissions(),
            std::filesystem::perms(0600));
}

TEST_F(CliTest, RejectsUnsafeOrInvalidServerFlags) {
  const auto run_server = [&](const std::string& directory,
                              const std::string& address) {
    return RunMutantd(
        {"--offline", "--data-dir", directory, "--listen", address});
  };
  EXPECT_THAT(run_server(daemon.data_directory(), "127.0.0.1:0"),
              ExitsWith(1, "in use by another mutantd"));
  EXPECT_THAT(run_server(temp_directory / "d", daemon.address()),
              ExitsWith(1, "cannot listen on"));
  EXPECT_THAT(run_server(temp_directory / "d", "0.0.0.0:0"),
              ExitsWith(1, "--plaintext"));
  EXPECT_THAT(RunMutantd({"--kubeconfig", temp_directory / "absent"}),
              ExitsWith(1, "absent"));
  EXPECT_THAT(RunMutantd({"--kinds", "Pod"}), ExitsWith(1, "--kinds"));
}

TEST_F(CliTest, ReportsInvalidCommandTokenOrAddress) {
  const auto run_mutantctl = [](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     GetBuildOutputPath("client/cli/mutantctl"));
    return mutant::RunCommand({std::move(arguments)});
  };
  EXPECT_THAT(run_mutantctl({"aply", "-f", "x"}), ExitsWith(2, "aply"));
  EXPECT_THAT(run_mutantctl({"variant", "add", "shop"}), ExitsWith(2, "add"));
  temp_directory.WriteFile("old.token", "stale");
  EXPECT_THAT(run_mutantctl({"--server", daemon.address(), "--token-file",
                             temp_directory / "old.token", "get", "mut"}),
              ExitsWith(1, "old.token"));
  EXPECT_THAT(
      run_mutantctl({"--server", absl::StrCat("127.0.0.1:", FindFreePort()),
                     "get", "mut"}),
      ExitsWith(1, "--tls-ca"));
}

TEST_F(CliTest, RendersWithoutServer) {
  const CommandResult yaml_result =
      RunMutantd({"render", "-f", "-"}, example_yaml);
  const Json list = ValueOrThrow(
      ParseJson(RunMutantd({"render", "-f", "examples/shop.yaml", "-o", "json"})
                    .standard_output));
  const std::vector<Document> documents =
      ValueOrThrow(ParseDocuments(yaml_result.standard_output, "output"));
  ASSERT_THAT(documents, SizeIs(3));
  for (size_t i = 0; i < 3; ++i)
    EXPECT_EQ(documents[i].value, list["items"][i]);
  EXPECT_EQ(list["items"][0]["metadata"]["name"], "shop-us");
  EXPECT_THAT(RunMutantd({"render", "-f", "-"},
                         absl::StrReplaceAll(example_yaml,
                                             {{"label: asia", "label: us"}})),
              ExitsWith(1, "duplicates"));
}

TEST_F(CliTest, WritesLogAsJsonLines) {
  ASSERT_EQ(daemon.Stop(), 0);
  const std::string log = daemon.GetLog();
  for (const std::string_view line :
       absl::StrSplit(log, '\n', absl::SkipEmpty()))
    EXPECT_TRUE(ValueOrThrow(ParseJson(line)).contains("level"));
  EXPECT_THAT(log, HasSubstr("stopped"));
}

}  // namespace
}  // namespace mutant

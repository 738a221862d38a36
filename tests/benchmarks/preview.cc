#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/testing/commands.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"

namespace mutant::bench {

void RunPreviewSuite(int rounds) {
  constexpr FleetSize kShape = {1, 1000};
  BenchmarkCluster cluster;
  const std::string ns = cluster.CreateNamespace();
  const std::unique_ptr<Daemon> daemon = cluster.StartDaemon(ns);
  RunCommandOrThrow(daemon->MakeMutantctlCommand(
      {"apply", "-f", "-"},
      MakeMutationsYaml(ns, kShape, "example.com/shop/web:1.0.0")));
  cluster.WaitForStableWriteCount();
  const std::string image = "example.com/shop/web:1.1.0";
  const std::string updated_manifests = MakeMutationsYaml(ns, kShape, image);
  const TempDirectory chart;
  const std::vector<std::pair<std::string, Command>> commands = {
      {"mutantctl diff",
       daemon->MakeMutantctlCommand({"diff", "-f", "-"}, updated_manifests)},
      {"kubectl diff --server-side",
       cluster.control_plane().MakeKubectlCommand(
           {"diff", "--server-side", "--force-conflicts", "-f", "-"},
           RenderDeploymentsYaml(updated_manifests))},
      {"mutantd render",
       {{GetBuildOutputPath("server/mutantd"), "render", "-f", "-"},
        {},
        updated_manifests}},
      {"helm template", cluster.MakeHelmCommand({"template", "fleet"}, chart,
                                                ns, kShape, image)}};
  BenchmarkReport report("1,000 variants");
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, command] : commands) {
      CommandResult result;
      report.AddSample(name, "Seconds",
                       MeasureSeconds([&] { result = RunCommand(command); }));
      CHECK(absl::StrContains(result.standard_output, image)) << result;
    }
  }
  for (size_t index = 0; index < commands.size(); index += 2) {
    const std::string& baseline = commands[index + 1].first;
    report.CheckAtLeast(
        absl::StrCat(commands[index].first, ", speedup over ", baseline),
        report.GetMedian(baseline, "Seconds") /
            report.GetMedian(commands[index].first, "Seconds"),
        2);
  }
  report.Print();
}

}  // namespace mutant::bench

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/testing/commands.h"
#include "re2/re2.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"

namespace mutant::bench {

void RunFairnessSuite(int /*rounds*/) {
  constexpr FleetSize kShape = {100, 10};
  BenchmarkCluster cluster({.run_controllers = true, .etcd_fsync = true});
  const std::string ns = cluster.CreateNamespace();
  const std::unique_ptr<Daemon> daemon = cluster.StartDaemon(
      ns,
      cluster.control_plane().WriteKubeconfig(
          "account",
          {{"token", cluster.control_plane().CreateChartServiceAccountToken(
                         ns, "Mutation,MutantDeployment,ControllerState")}}));
  const auto count_responses = [&](const std::string& code) {
    const std::string metrics =
        ValueOrThrow(
            http::Client().Send(
                {.url = "http://" + daemon->http_address() + "/metrics"}))
            .body;
    std::string_view unparsed = metrics;
    double total = 0;
    for (double count = 0; RE2::FindAndConsume(
             &unparsed,
             absl::StrCat(R"(\nmutantd_api_requests_total\{code=")", code,
                          R"(".*\} (\S+))"),
             &count);)
      total += count;
    return total;
  };
  const auto read_counters = [&] {
    return std::array{count_responses("429"), count_responses("409"),
                      static_cast<double>(cluster.CountRequests(
                          R"(resource="mutations".*subresource="status")"))};
  };
  BenchmarkReport report("100 x 10 as a ServiceAccount, with controllers");
  for (const auto& [row, image] :
       {std::pair{"Create", "example.com/shop/web:1.0.0"},
        {"Change the base", "example.com/shop/web:1.1.0"}}) {
    const std::array before = read_counters();
    report.AddSample(row, "Until Ready, s", MeasureSeconds([&] {
                       RunCommandOrThrow(daemon->MakeMutantctlCommand(
                           {"apply", "-f", "-", "--wait"},
                           MakeMutationsYaml(ns, kShape, image)));
                     }));
    cluster.WaitForStableWriteCount();
    const std::array after = read_counters();
    report.AddSample(row, "429s", after[0] - before[0]);
    report.AddSample(row, "Conflicts", after[1] - before[1]);
    report.AddSample(row, "Status writes per Mutation",
                     (after[2] - before[2]) / kShape.mutation_count);
  }
  report.Print();
}

}  // namespace mutant::bench

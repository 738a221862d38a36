#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/testing/commands.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"
#include "tests/harness/test_registry.h"

namespace mutant::bench {
namespace {

constexpr int kKcdCount = 500;
constexpr int kTagCount = 25;
constexpr int kIntervalSeconds = 2;
constexpr int kIntervalCount = 5;

// Returns the KCDs if `kcds`, otherwise their workloads. Each workload is a
// CronJob, whose rollout is complete as soon as its image is set.
std::string MakeManifests(const std::string& ns, const std::string& host,
                          bool kcds) {
  std::string yaml;
  for (int i = 0; i < kKcdCount; ++i) {
    absl::StrAppend(
        &yaml,
        kcds ? absl::StrFormat(
                   "---\n{apiVersion: custom.k8s.io/v1, kind: KCD, metadata: "
                   "{namespace: %s, name: app%d}, spec: {imageRepo: "
                   "'%s/app%d', tag: prod, pollIntervalSeconds: %d, selector: "
                   "{kcdapp: app%d}, container: {name: job}}}\n",
                   ns, i, host, i % kTagCount, kIntervalSeconds, i)
             : absl::StrFormat(
                   "---\n{apiVersion: batch/v1, kind: CronJob, metadata: "
                   "{namespace: %s, name: app%d, labels: {kcdapp: app%d}}, "
                   "spec: {schedule: '@yearly', jobTemplate: {spec: {template: "
                   "{spec: {restartPolicy: Never, containers: [{name: job, "
                   "image: old}]}}}}}}\n",
                   ns, i, i));
  }
  return yaml;
}

}  // namespace

void RunPollingSuite(int rounds) {
  BenchmarkCluster cluster;
  TestRegistry registry;
  for (int tag = 0; tag < kTagCount; ++tag)
    registry.PushImage(absl::StrCat("app", tag), "one", {"prod", "abc123"});
  BenchmarkReport report("500 KCDs over 25 tags");
  constexpr char kRow[] = "mutantd";
  for (int round = 0; round < rounds; ++round) {
    const std::string ns = cluster.CreateNamespace();
    RunCommandOrThrow(cluster.control_plane().MakeKubectlCommand(
        {"create", "-f", "-"},
        MakeManifests(ns, registry.host(), /*kcds=*/false)));
    const std::unique_ptr<Daemon> daemon =
        cluster.StartDaemon(ns, "", {"--kinds", "Mutation,KCD"});
    const double idle_rss_mib =
        ReadProcessMemoryMib(daemon->process().pid(), "VmRSS");
    const double idle_file_rss_mib =
        ReadProcessMemoryMib(daemon->process().pid(), "RssFile");
    report.AddSample(kRow, "Until all have rolled out, s", MeasureSeconds([&] {
                       RunCommandOrThrow(daemon->MakeMutantctlCommand(
                           {"apply", "-f", "-", "--wait"},
                           MakeManifests(ns, registry.host(), /*kcds=*/true)));
                     }));
    const int64_t writes_before = cluster.WaitForStableWriteCount();
    const int requests_before = registry.CountRequests();
    absl::SleepFor(absl::Seconds(kIntervalSeconds * kIntervalCount));
    report.AddSample(
        kRow, "Registry requests per interval",
        static_cast<double>(registry.CountRequests() - requests_before) /
            kIntervalCount);
    report.AddSample(
        kRow, "Kubernetes writes",
        static_cast<double>(cluster.CountWrites() - writes_before));
    report.AddSample(
        kRow, "Extra MiB",
        ReadProcessMemoryMib(daemon->process().pid(), "VmRSS") - idle_rss_mib);
    report.AddSample(kRow, "Extra mapped code, MiB",
                     ReadProcessMemoryMib(daemon->process().pid(), "RssFile") -
                         idle_file_rss_mib);
  }
  for (const auto& [column, target] :
       {std::pair{"Registry requests per interval", kTagCount},
        {"Kubernetes writes", 0},
        {"Extra MiB", 10}})
    report.CheckAtMost(column, report.GetMedian(kRow, column), target);
  report.Print();
}

}  // namespace mutant::bench

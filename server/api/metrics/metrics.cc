#include "server/api/metrics/metrics.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"
#include "server/service/progress.h"

namespace mutant::api {
namespace {

using GaugeFamily = prometheus::Family<prometheus::Gauge>;

GaugeFamily& RegisterGaugeFamily(prometheus::Registry& registry,
                                 const std::string& name,
                                 const std::string& help) {
  return prometheus::BuildGauge()
      .Name("mutantd_" + name)
      .Help(help)
      .Register(registry);
}

const char* GetPhaseName(service::Progress::Phase phase) {
  switch (phase) {
    case service::Progress::kPending:
      return "Pending";
    case service::Progress::kBlocked:
      return "Blocked";
    case service::Progress::kProgressing:
      return "Progressing";
    case service::Progress::kReady:
      return "Ready";
    case service::Progress::kStalled:
      return "Stalled";
  }
  std::unreachable();
}

// Computes the gauges that are derived from stored resources, for one scrape.
class ResourceCollector {
 public:
  ResourceCollector(const service::ServiceContext& context,
                    prometheus::Registry& registry)
      : context_(context),
        resources_(RegisterGaugeFamily(
            registry, "resources",
            "Number of resources, by kind and phase of the latest revision.")),
        variants_(RegisterGaugeFamily(registry, "variants",
                                      "Number of variants, by state.")),
        rotation_due_(RegisterGaugeFamily(
            registry, "rotation_due_timestamp_seconds",
            "Unix time of the next key or credential rotation.")),
        sync_lag_(RegisterGaugeFamily(
                      registry, "sync_lag_seconds",
                      "Age of the oldest revision that has not been applied.")
                      .Add({})) {
    for (const char* state : {"Ready", "Progressing", "Invalid", "Conflict"})
      variants_.Add({{"state", state}});
  }

  void AddResource(const storage::Resource& resource) {
    const service::Progress progress =
        service::ComputeProgress(context_, resource, resource.latest.number);
    resources_
        .Add({{"kind", resource.key.kind},
              {"phase", GetPhaseName(progress.phase)}})
        .Increment();
    if (resource.sync_report.revision < resource.latest.number &&
        !progress.is_terminal)
      sync_lag_.Set(std::max(
          sync_lag_.Value(),
          absl::ToDoubleSeconds(context_.Now() - resource.latest.time)));

    const ResourceStatus status =
        ResourceStatus::Parse(ParseJsonOrNull(resource.sync_report.status));
    for (const VariantStatus& variant : status.variants)
      variants_.Add({{"state", variant.state}}).Increment();
    RecordRotationDueTime(resource.key, "ring", status.key_ring.due_time);
    for (const UnlockPartStatus& part : status.unlock_parts)
      RecordRotationDueTime(resource.key, part.name, part.due_time);
  }

 private:
  void RecordRotationDueTime(const service::Key& key, const std::string& part,
                             const std::optional<absl::Time>& due_time) {
    if (due_time.has_value()) {
      rotation_due_
          .Add({{"kind", key.kind},
                {"resource", absl::StrCat(key.ns, "/", key.name)},
                {"part", part}})
          .Set(static_cast<double>(absl::ToUnixSeconds(*due_time)));
    }
  }

  const service::ServiceContext& context_;
  GaugeFamily& resources_;
  GaugeFamily& variants_;
  GaugeFamily& rotation_due_;
  prometheus::Gauge& sync_lag_;
};

}  // namespace

struct Metrics::CallMetrics {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& call_counts =
      prometheus::BuildCounter()
          .Name("mutantd_calls_total")
          .Help("Number of completed calls, by method and status code.")
          .Register(registry);
  prometheus::Family<prometheus::Histogram>& call_durations =
      prometheus::BuildHistogram()
          .Name("mutantd_call_seconds")
          .Help("Call duration in seconds, including requested waits.")
          .Register(registry);

  // Caches each series: a lookup by labels costs more than many calls do.
  absl::Mutex mutex;
  absl::flat_hash_map<std::pair<std::string_view, absl::StatusCode>,
                      std::pair<prometheus::Counter*, prometheus::Histogram*>>
      series ABSL_GUARDED_BY(mutex);
};

Metrics::Metrics() : call_metrics_(std::make_unique<CallMetrics>()) {}

Metrics::~Metrics() = default;

void Metrics::RecordCall(std::string_view method, absl::StatusCode code,
                         absl::Duration duration) {
  const absl::MutexLock lock(call_metrics_->mutex);
  auto& [counter, histogram] = call_metrics_->series[{method, code}];
  if (counter == nullptr) {
    counter = &call_metrics_->call_counts.Add(
        {{"method", std::string(method)},
         {"code", absl::StatusCodeToString(code)}});
    histogram = &call_metrics_->call_durations.Add(
        {{"method", std::string(method)}},
        prometheus::Histogram::BucketBoundaries{0.001, 0.005, 0.025, 0.1, 0.5,
                                                2.5, 10, 60});
  }
  counter->Increment();
  histogram->Observe(absl::ToDoubleSeconds(duration));
}

absl::StatusOr<std::string> Metrics::Collect(
    const service::ServiceContext& context,
    const service::ControllerStats& stats) const {
  prometheus::Registry scrape_registry;
  const auto set_gauge = [&](const std::string& name, const std::string& help,
                             int64_t value) {
    RegisterGaugeFamily(scrape_registry, name, help)
        .Add({})
        .Set(static_cast<double>(value));
  };
  RegisterGaugeFamily(scrape_registry, "build_info", "Always 1.")
      .Add({{"version", std::string(GetVersion())}})
      .Set(1);
  set_gauge("store_bytes",
            "Size of the database and its write-ahead log in bytes.",
            context.store.GetDiskUsageBytes());
  set_gauge("queue_depth",
            "Number of resources that are due for reconciliation.",
            stats.queue_depth);
  set_gauge("leases_held",
            "Number of leader election Leases held by this instance.",
            stats.leases_held);
  set_gauge(
      "cluster_watched", "1 if all Kubernetes watches are healthy, else 0.",
      context.cluster != nullptr && stats.cache_sync_error.empty() ? 1 : 0);
  auto& request_counts = prometheus::BuildCounter()
                             .Name("mutantd_api_requests_total")
                             .Help(
                                 "Number of Kubernetes API requests, excluding "
                                 "watches. Code 0 means no response.")
                             .Register(scrape_registry);
  for (const auto& [labels, count] : context.cluster == nullptr
                                         ? kube::Client::RequestCounts()
                                         : context.cluster->request_counts()) {
    request_counts
        .Add({{"method", labels.first}, {"code", absl::StrCat(labels.second)}})
        .Increment(static_cast<double>(count));
  }
  ResourceCollector collector(context, scrape_registry);
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    for (const planner::Kind* kind : context.scope.kinds)
      snapshot.Scan({kind->name(), "", ""},
                    [&](const storage::Resource& resource) {
                      collector.AddResource(resource);
                      return true;
                    });
  }));
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(call_metrics_->registry.Collect()) +
         serializer.Serialize(scrape_registry.Collect());
}

}  // namespace mutant::api

#ifndef SERVER_API_METRICS_METRICS_H_
#define SERVER_API_METRICS_METRICS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/service/controller_stats.h"
#include "server/service/service_context.h"

namespace mutant::api {

// The metrics served at /metrics, listed in docs/operations.md. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // `method` must have static lifetime.
  void RecordCall(std::string_view method, absl::StatusCode code,
                  absl::Duration duration);

  // Returns all metrics in the Prometheus text format. Call metrics are
  // accumulated; the others are computed from `context` and `stats` on each
  // call, which scans the store.
  absl::StatusOr<std::string> Collect(
      const service::ServiceContext& context,
      const service::ControllerStats& stats) const;

 private:
  struct CallMetrics;

  const std::unique_ptr<CallMetrics> call_metrics_;
};

}  // namespace mutant::api

#endif  // SERVER_API_METRICS_METRICS_H_

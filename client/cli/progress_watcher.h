#ifndef CLIENT_CLI_PROGRESS_WATCHER_H_
#define CLIENT_CLI_PROGRESS_WATCHER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/flags.h"
#include "client/client.h"

namespace mutant::cli {

// A resource revision whose progress in the cluster is to be watched.
struct WatchTarget {
  std::string kind;
  std::string ns;
  std::string name;
  int64_t revision = 0;
  // If not empty, only the variant with this label is watched.
  std::string variant = {};
  // Prefixes an error with the manifest's file and line. May be null.
  std::function<absl::Status(const absl::Status&)> add_source_location = {};
};

// Returns the target for a v1::Resource or a v1::Change.
template <typename Message>
WatchTarget MakeWatchTarget(const Message& message) {
  return {.kind = message.kind(),
          .ns = message.namespace_(),
          .name = message.name(),
          .revision = message.revision()};
}

enum class WaitCondition {
  // The API server has responded to the apply, or applying is blocked. A
  // rejection or a deleted target is a failure; a timeout is only a warning.
  kApplyAttempted,
  // The target is Ready. Any other state at the timeout is a failure.
  kReady,
};

// Watches until every target meets `condition` or fails, or `timeout` elapses.
// Prints progress, warnings and errors. Returns MakeAlreadyReportedError() if a
// target failed. `targets` must not be empty.
absl::Status WaitForTargets(const client::Client& client,
                            const std::vector<WatchTarget>& targets,
                            WaitCondition condition, absl::Duration timeout);

// Waits for kReady with --wait, not at all with --dry-run, and otherwise for
// kApplyAttempted for at most 30 seconds.
absl::Status WaitForWrites(const client::Client& client,
                           const std::vector<WatchTarget>& targets,
                           const WriteOptions& options);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_PROGRESS_WATCHER_H_

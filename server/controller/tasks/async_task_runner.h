#ifndef SERVER_CONTROLLER_TASKS_ASYNC_TASK_RUNNER_H_
#define SERVER_CONTROLLER_TASKS_ASYNC_TASK_RUNNER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/http/transport.h"
#include "kubernetes/work_queue/work_queue.h"
#include "manifest/json/json.h"
#include "server/clients/oci/registry_client.h"
#include "server/planner/effects.h"
#include "server/service/service_context.h"

namespace mutant::controller {

// Runs the async tasks of plans on dedicated threads, so that a slow registry
// or Vault server blocks no reconcile. Thread-safe.
class AsyncTaskRunner {
 public:
  struct Callbacks {
    // Called when the task result for this resource has changed.
    std::function<void(const service::Key&)> enqueue;
    // Whether this process currently holds the Lease for the resource.
    std::function<bool(const service::Key&)> is_leader;
  };

  // `transport` carries the requests to registries and Vault.
  AsyncTaskRunner(std::unique_ptr<http::Transport> transport,
                  absl::Clock& clock, oci::OperatorCredentials credentials,
                  Callbacks callbacks);
  ~AsyncTaskRunner();

  // Replaces the tasks that `dependent` submitted previously. Dependents that
  // submit the same
  // task ID share one execution.
  void SubmitTasks(const service::Key& dependent,
                   const std::vector<planner::AsyncTask>& tasks);

  // Returns the latest result of each task of `dependent`, by ID.
  std::map<std::string, planner::TaskResult> GetTaskResults(
      const service::Key& dependent) const;

 private:
  struct TaskState {
    planner::AsyncTask task;
    planner::TaskResult result;
    // The repeat interval that each dependent requested.
    std::map<service::Key, absl::Duration> dependents = {};
    Backoff backoff{absl::Milliseconds(200), absl::Seconds(30)};
    // Distinguishes this task from a removed one with the same ID.
    int64_t generation = 0;
  };

  void AddDependent(const service::Key& dependent,
                    const planner::AsyncTask& task)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Returns the requeue time.
  absl::Time ProcessTask(const std::string& task_id);
  absl::StatusOr<Json> ExecuteTask(const planner::AsyncTask& task);

  const Callbacks callbacks_;
  const std::unique_ptr<http::Transport> transport_;
  absl::Clock& clock_;
  oci::RegistryClient registry_client_;
  mutable absl::Mutex mutex_;
  std::map<std::string, TaskState> tasks_ ABSL_GUARDED_BY(mutex_);
  std::map<service::Key, std::set<std::string>> task_ids_by_dependent_
      ABSL_GUARDED_BY(mutex_);
  int64_t last_generation_ ABSL_GUARDED_BY(mutex_) = 0;
  // Queues of task IDs. Each has its own threads, so that slow registries do
  // not delay Vault tasks.
  kube::WorkQueue<std::string> registry_queue_{2, clock_};
  kube::WorkQueue<std::string> vault_queue_{2, clock_};
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_TASKS_ASYNC_TASK_RUNNER_H_

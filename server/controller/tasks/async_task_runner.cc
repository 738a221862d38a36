#include "server/controller/tasks/async_task_runner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"
#include "base/http/transport.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/controller/tasks/vault_task.h"

namespace mutant::controller {
namespace {

constexpr size_t kMaxThreadsPerQueue = 16;

}  // namespace

AsyncTaskRunner::AsyncTaskRunner(std::unique_ptr<http::Transport> transport,
                                 absl::Clock& clock,
                                 oci::OperatorCredentials credentials,
                                 Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      transport_(std::move(transport)),
      clock_(clock),
      registry_client_(*transport_, std::move(credentials), clock) {
  for (auto* queue : {&registry_queue_, &vault_queue_})
    queue->StartWorkers(kMaxThreadsPerQueue,
                        std::bind_front(&AsyncTaskRunner::ProcessTask, this));
}

AsyncTaskRunner::~AsyncTaskRunner() { transport_->Shutdown(); }

void AsyncTaskRunner::SubmitTasks(
    const service::Key& dependent,
    const std::vector<planner::AsyncTask>& tasks) {
  const absl::MutexLock lock(mutex_);
  if (const auto previous = task_ids_by_dependent_.extract(dependent)) {
    for (const std::string& task_id : previous.mapped()) {
      if (std::ranges::contains(tasks, task_id, &planner::AsyncTask::id))
        continue;
      TaskState& state = tasks_.at(task_id);
      state.dependents.erase(dependent);
      if (state.dependents.empty()) tasks_.erase(task_id);
    }
  }
  for (const planner::AsyncTask& task : tasks) AddDependent(dependent, task);
}

void AsyncTaskRunner::AddDependent(const service::Key& dependent,
                                   const planner::AsyncTask& task) {
  task_ids_by_dependent_[dependent].insert(task.id);
  const auto [it, is_new] = tasks_.try_emplace(
      task.id, TaskState{task, {.last_success_time = clock_.TimeNow()}});
  TaskState& state = it->second;
  if (state.dependents.insert_or_assign(dependent, task.interval).second &&
      !is_new)
    callbacks_.enqueue(dependent);

  auto& queue = std::holds_alternative<planner::TagQuery>(task.request)
                    ? registry_queue_
                    : vault_queue_;
  if (is_new) {
    state.generation = ++last_generation_;
    queue.Add(task.id);

  } else if (task.interval < state.task.interval) {
    state.task.interval = task.interval;
    queue.Add(task.id, state.result.last_success_time + task.interval);
  }
}

std::map<std::string, planner::TaskResult> AsyncTaskRunner::GetTaskResults(
    const service::Key& dependent) const {
  const absl::MutexLock lock(mutex_);
  std::map<std::string, planner::TaskResult> results;
  if (const auto it = task_ids_by_dependent_.find(dependent);
      it != task_ids_by_dependent_.end()) {
    for (const std::string& task_id : it->second)
      results.emplace(task_id, tasks_.at(task_id).result);
  }
  return results;
}

absl::Time AsyncTaskRunner::ProcessTask(const std::string& task_id) {
  std::optional<planner::AsyncTask> task;
  int64_t generation = 0;
  {
    const absl::MutexLock lock(mutex_);
    const auto it = tasks_.find(task_id);
    if (it == tasks_.end()) return absl::InfiniteFuture();
    const TaskState& state = it->second;
    if (std::ranges::none_of(state.dependents, [&](const auto& dependent) {
          return callbacks_.is_leader(dependent.first);
        }))
      return clock_.TimeNow() + absl::Seconds(1);
    task = state.task;
    generation = state.generation;
    if (auto* query = std::get_if<planner::TagQuery>(&task->request);
        query != nullptr && !state.result.value.is_null())
      query->previous_result = state.result.value;
  }
  const absl::StatusOr<Json> result = ExecuteTask(*task);

  const absl::MutexLock lock(mutex_);
  const auto it = tasks_.find(task_id);
  if (it == tasks_.end() || it->second.generation != generation)
    return absl::InfiniteFuture();
  TaskState& state = it->second;
  const bool changed = std::exchange(state.result.last_status,
                                     result.status()) != result.status() ||
                       (result.ok() && *result != state.result.value);
  if (result.ok()) {
    state.result.value = *result;
    state.result.last_success_time = clock_.TimeNow();
  }
  state.task.interval = absl::InfiniteDuration();
  for (const auto& [dependent, interval] : state.dependents) {
    state.task.interval = std::min(state.task.interval, interval);
    if (changed) callbacks_.enqueue(dependent);
  }
  const bool is_periodic = state.task.interval != absl::InfiniteDuration();
  return clock_.TimeNow() + (result.ok() || is_periodic
                                 ? state.task.interval
                                 : state.backoff.GetNextDelay());
}

absl::StatusOr<Json> AsyncTaskRunner::ExecuteTask(
    const planner::AsyncTask& task) {
  const auto* query = std::get_if<planner::TagQuery>(&task.request);
  if (query == nullptr)
    return ExecuteVaultTask(*transport_,
                            std::get<planner::VaultTask>(task.request));
  ASSIGN_OR_RETURN(oci::RepositoryClient repository,
                   registry_client_.OpenRepository(query->repository,
                                                   query->docker_configs));
  ASSIGN_OR_RETURN(const std::string digest,
                   repository.ResolveDigest(query->tag));
  if (digest == GetStringAt(query->previous_result, {"digest"}))
    return query->previous_result;
  ASSIGN_OR_RETURN(const std::string version,
                   repository.FindTag(digest, query->version_syntax));
  return Json{{"digest", digest},
              {"version", version.empty() ? digest : version}};
}

}  // namespace mutant::controller

#ifndef SERVER_CONTROLLER_TASKS_VAULT_TASK_H_
#define SERVER_CONTROLLER_TASKS_VAULT_TASK_H_

#include "absl/status/statusor.h"
#include "base/http/transport.h"
#include "manifest/json/json.h"
#include "server/planner/effects.h"

namespace mutant::controller {

// Executes `task` against Vault, blocking the calling thread. Returns the JSON
// result that VaultTask documents for the task's operation.
absl::StatusOr<Json> ExecuteVaultTask(http::Transport& transport,
                                      const planner::VaultTask& task);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_TASKS_VAULT_TASK_H_

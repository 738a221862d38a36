#ifndef SERVER_AUTH_ACTION_H_
#define SERVER_AUTH_ACTION_H_

namespace mutant::auth {

enum class Action {
  kGet,
  kList,
  kWatch,
  kCreate,
  kUpdate,
  kDelete,
  kEditVariants,
  kRotateToken,
  kUseKeys,
  kManageKeys,
};

// Whether a resource token permits `action` on its resource. Other actions
// require the admin token or a ServiceAccount with RBAC permission.
constexpr bool IsAllowedForResourceToken(Action action) {
  return action == Action::kGet || action == Action::kWatch ||
         action == Action::kEditVariants || action == Action::kUseKeys;
}

}  // namespace mutant::auth

#endif  // SERVER_AUTH_ACTION_H_

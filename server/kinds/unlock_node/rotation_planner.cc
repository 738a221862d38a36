// Each rotation step is one retry-safe Vault task followed by one conditional
// write of a Secret. After a crash the task is repeated, which at worst leaks a
// tagged secret ID that the next cleanup destroys.

#include "server/kinds/unlock_node/rotation_planner.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "server/kinds/unlock_node/rotation_state.h"
#include "server/kinds/unlock_node/spec.h"

namespace mutant::planner::unlock_node {
namespace {

constexpr char kRoleIdKey[] = "role-id";
constexpr char kSecretIdKey[] = "secret-id";
constexpr char kNextSecretIdKey[] = "next-secret-id";

struct AppRole {
  // "unlocker" or "rotator".
  std::string display_name;
  std::string path;
  std::string secret_name;
  // Null if the Secret does not exist.
  ObjectPointer secret;
  RotationState state;

  VaultTask::AppRoleCredentials MakeLogin(const char* secret_id_key) const {
    return {path, std::string(GetValueOrEmpty(state.data, kRoleIdKey)),
            std::string(GetValueOrEmpty(state.data, secret_id_key))};
  }
};

AppRole LoadAppRole(const ParentResource& parent, const ObservedState& observed,
                    std::string_view suffix, const std::string& role_name) {
  AppRole app_role = {std::string(suffix.substr(1)),
                      MakeRolePath(role_name),
                      absl::StrCat(parent.name, suffix),
                      nullptr,
                      {}};
  if (const auto secret =
          observed.GetObject(kCredentialSecretInformer, app_role.secret_name)) {
    app_role.secret = secret;
    app_role.state = secret->projection;
  }
  return app_role;
}

class RotationPlanner {
 public:
  RotationPlanner(const ParentResource& parent, Spec spec,
                  const ObservedState& observed, absl::Time now)
      : spec_(std::move(spec)),
        observed_(observed),
        now_(now),
        rotator_(
            LoadAppRole(parent, observed, kRotatorSuffix, spec_.rotator_role)),
        unlocker_(LoadAppRole(parent, observed, kUnlockerSuffix,
                              spec_.unlocker_role)) {}

  Plan Run() && {
    PopulateStatus();
    if (rotator_.secret == nullptr) {
      plan_.health_status = {
          Health::kFailed,
          absl::StrCat("Secret ", rotator_.secret_name,
                       " is missing; create it with type Opaque "
                       "and the rotator's initial credential")};
    } else if (const absl::Status validation_status =
                   ValidateAgainstRotatorSecret(spec_, rotator_.secret_name,
                                                rotator_.state.data);
               !validation_status.ok()) {
      plan_.health_status = {Health::kInvalid,
                             std::string(validation_status.message())};
    } else if (unlocker_.secret != nullptr && !unlocker_.state.is_managed) {
      plan_.health_status = {
          Health::kConflict,
          absl::StrCat(
              "Secret ", unlocker_.secret_name,
              " already exists and is not managed by mutantd; it was not "
              "modified and must be deleted")};
    } else if (IsLoginRefused(rotator_)) {
      ReportRefusal(rotator_,
                    "replace secret-id in Secret " + rotator_.secret_name);
    } else if (!PlanRotatorLookup()) {
      PlanMostUrgentSteps();
    }
    return std::move(plan_);
  }

 private:
  absl::Time GetDueTime(const CredentialState& credential) const {
    return credential.rotated_at + spec_.credential_rotation_period;
  }
  absl::Time GetDueTime(const KeyVersions& versions) const {
    return std::min(
        versions.rotated_at + spec_.key_rotation_period,
        versions.rotation_requested_at.value_or(absl::InfiniteFuture()));
  }

  // Plans the step of the most urgent rotation. While that step fails, also
  // plans that of the next, so that no failure lets another credential expire.
  void PlanMostUrgentSteps() {
    const KeyVersions& versions = rotator_.state.versions;
    const bool is_key_in_progress =
        versions.target > 0 || versions.desired_min_decryption_version >
                                   versions.min_decryption_version;
    const auto get_urgency = [&](const AppRole& role) {
      const CredentialState& credential = role.state.credential;
      return !credential.target.empty() || !credential.is_cleanup_done
                 ? absl::InfinitePast()
                 : GetDueTime(credential);
    };
    std::array<std::pair<absl::Time, const AppRole*>, 3> rotations = {
        {{get_urgency(unlocker_), &unlocker_},
         {get_urgency(rotator_), &rotator_},
         {is_key_in_progress ? absl::UnixEpoch() : GetDueTime(versions),
          nullptr}}};
    std::ranges::stable_sort(
        rotations, {}, [](const auto& rotation) { return rotation.first; });

    const bool is_unlocker_refused = IsLoginRefused(unlocker_);
    if (is_unlocker_refused)
      ReportRefusal(unlocker_, "a new credential is being issued");
    for (const auto& [urgency, role] : rotations) {
      if (role == nullptr &&
          (is_unlocker_refused || unlocker_.state.credential.current.empty()))
        continue;
      has_step_failed_ = false;
      const bool has_step = role != nullptr
                                ? ResumeCredentialRotation(*role) ||
                                      StartCredentialRotation(*role)
                                : ResumeKeyRotation() || StartKeyRotation();
      if (has_step && !has_step_failed_) return;
    }
  }

  std::string ComputeLoginDigest(const AppRole& role) const {
    const VaultTask::AppRoleCredentials login = role.MakeLogin(kSecretIdKey);
    return ComputeShortDigest({spec_.address, spec_.vault_namespace,
                               login.role_path, login.role_id,
                               login.secret_id});
  }

  bool IsLoginRefused(const AppRole& role) const {
    return role.state.credential.refused_login_digest ==
           ComputeLoginDigest(role);
  }

  void ReportRefusal(const AppRole& role, std::string_view remedy) {
    plan_.health_status = {
        Health::kFailed,
        absl::StrCat(
            role.state.credential.refusal_cause,
            "; this login is not repeated, because Vault would lock the role; ",
            remedy)};
  }

  void PlanPatch(const AppRole& role, const std::string& description,
                 const RotationState& state, const StringMap& changed_data) {
    Json patch = state.ToPatch(changed_data);
    patch["metadata"]["name"] = role.secret_name;
    plan_.patches.push_back({description, &kCredentialSecretInformer,
                             role.secret, [patch] { return patch; }});
  }

  void RecordRefusal(const Json& result) {
    const AppRole& role = GetStringAt(result, {"refusedRole"}) == rotator_.path
                              ? rotator_
                              : unlocker_;
    RotationState state = role.state;
    state.credential.refused_login_digest = ComputeLoginDigest(role);
    state.credential.refusal_cause = GetStringAt(result, {"cause"});
    PlanPatch(role, "record the refused login of the " + role.display_name,
              state, {});
  }

  void PopulateStatus() {
    for (const AppRole* role : {&unlocker_, &rotator_}) {
      const CredentialState& credential = role->state.credential;
      if (credential.current.empty()) continue;
      Json& status = plan_.status[role->display_name] = {
          {"current", credential.current},
          {"due", FormatTimestamp(GetDueTime(credential))}};
      if (!credential.target.empty()) status["target"] = credential.target;
    }
    const KeyVersions& versions = rotator_.state.versions;
    if (versions.current == 0 || unlocker_.state.credential.current.empty())
      plan_.health_status = {Health::kPending, "initializing"};
    if (versions.current == 0) return;
    Json& status = plan_.status["unlock"] = {
        {"current", versions.current},
        {"due", FormatTimestamp(GetDueTime(versions))}};
    if (versions.target > 0) status["target"] = versions.target;
    if (versions.min_decryption_version < versions.current)
      status["retiring"] = versions.min_decryption_version;
  }

  VaultTask MakeVaultTask(VaultTask::Operation operation,
                          VaultTask::AppRoleCredentials target_login = {},
                          int64_t number = 0) const {
    return {.operation = operation,
            .address = spec_.address,
            .ca_certificate =
                std::string(GetValueOrEmpty(rotator_.state.data, "ca.crt")),
            .vault_namespace = spec_.vault_namespace,
            .key_path = spec_.key_path,
            .rotator = rotator_.MakeLogin(kSecretIdKey),
            .target = std::move(target_login),
            .tag = rotator_.secret->uid,
            .version = number};
  }

  // Submits `task`. Once its result is available, calls `apply_result`, which
  // updates the role's state and returns the changed Secret data, and plans the
  // patch of the Secret. Always returns true. The methods below likewise return
  // whether they submitted a task.
  bool PlanTask(
      const AppRole& role, const std::string& description, VaultTask task,
      absl::FunctionRef<StringMap(const Json& result, RotationState& state)>
          apply_result) {
    const KeyVersions& versions = rotator_.state.versions;
    const std::string task_id =
        description +
        ComputeDigest({task.rotator.role_path, task.rotator.role_id,
                       task.target.role_id, task.tag, task.address,
                       task.vault_namespace, task.ca_certificate, task.key_path,
                       task.rotator.secret_id, task.target.role_path,
                       task.target.secret_id,
                       absl::StrCat(task.version, " ", versions.current)});
    const bool is_verification = task.operation == VaultTask::kVerifyLogin;
    plan_.async_tasks.push_back({task_id, std::move(task)});
    const auto entry = observed_.task_results.find(task_id);
    if (entry == observed_.task_results.end()) return true;
    const TaskResult& result = entry->second;
    has_step_failed_ = !result.last_status.ok();
    if (has_step_failed_)
      plan_.health_status.MergeWorst(
          {Health::kFailed, absl::StrCat("cannot ", description, ": ",
                                         result.last_status.message())});
    if (result.value.contains("refusedRole") && !is_verification) {
      RecordRefusal(result.value);
    } else if (!result.value.is_null()) {
      RotationState next_state = role.state;
      const StringMap changed_data = apply_result(result.value, next_state);
      PlanPatch(role, description, next_state, changed_data);
    }
    return true;
  }

  // Looks up the accessor of a rotator secret ID that a user supplied.
  bool PlanRotatorLookup() {
    const std::string digest = ComputeShortDigest(
        {GetValueOrEmpty(rotator_.state.data, kSecretIdKey)});
    if (rotator_.state.credential.secret_id_digest == digest) return false;
    return PlanTask(rotator_, "look up the rotator's credential",
                    MakeVaultTask(VaultTask::kLookUpAccessor),
                    [&](const Json& result, RotationState& state) {
                      state.credential.current =
                          GetStringAt(result, {"accessor"});
                      state.credential.secret_id_digest = digest;
                      state.credential.rotated_at = now_;
                      return StringMap();
                    });
  }

  bool StartCredentialRotation(const AppRole& role) {
    const CredentialState& credential = role.state.credential;
    const absl::Time due_time =
        credential.current.empty() || IsLoginRefused(role)
            ? absl::UnixEpoch()
            : GetDueTime(credential);
    if (credential.failed_verification_count > 0 && !IsLoginRefused(role))
      plan_.health_status.MergeWorst(
          {Health::kFailed,
           absl::StrCat("cannot verify the new credential of the ",
                        role.display_name, ": ", credential.refusal_cause)});
    if (const absl::Time issue_time =
            std::max(due_time, credential.next_issue_time);
        now_ < issue_time) {
      plan_.RequeueAt(issue_time);
      return false;
    }
    return PlanTask(
        role,
        absl::StrCat("issue credential ", credential.rotation_number + 1,
                     " of the ", role.display_name),
        MakeVaultTask(VaultTask::kIssueSecretId, {role.path, "", ""},
                      credential.rotation_number + 1),
        [](const Json& result, RotationState& state) {
          state.credential.target = GetStringAt(result, {"accessor"});
          return StringMap{
              {kRoleIdKey, GetStringAt(result, {"roleId"})},
              {kNextSecretIdKey, GetStringAt(result, {"secretId"})}};
        });
  }

  bool ResumeCredentialRotation(const AppRole& role) {
    const CredentialState& credential = role.state.credential;
    if (!credential.target.empty()) return VerifyNewCredential(role);
    if (credential.is_cleanup_done) return false;
    // Clean up only after the write that completes a rotation. From then on, no
    // secret ID with this rotation number or a lower one can become current.
    VaultTask task =
        MakeVaultTask(VaultTask::kRevokeSecretIds, {role.path, "", ""},
                      credential.rotation_number);
    task.retained = {credential.current, credential.previous};
    task.pending_revocation = credential.pending_revocation;
    return PlanTask(
        role,
        absl::StrCat("destroy old credentials of the ", role.display_name),
        std::move(task), [](const Json&, RotationState& state) {
          state.credential.pending_revocation.clear();
          state.credential.is_cleanup_done = true;
          return StringMap();
        });
  }

  bool VerifyNewCredential(const AppRole& role) {
    const VaultTask::AppRoleCredentials login =
        role.MakeLogin(kNextSecretIdKey);
    return PlanTask(
        role,
        absl::StrCat("verify the new credential of the ", role.display_name),
        MakeVaultTask(VaultTask::kVerifyLogin, login),
        [&](const Json& result, RotationState& state) {
          CredentialState& credential = state.credential;
          const std::string target = std::exchange(credential.target, "");
          ++credential.rotation_number;
          credential.is_cleanup_done = false;
          credential.refusal_cause = GetStringAt(result, {"cause"});
          if (result.contains("refusedRole")) {
            // A replacement may fail in the same way. By default, Vault forgets
            // refused logins after 15 minutes.
            credential.next_issue_time =
                now_ + (++credential.failed_verification_count < 2
                            ? absl::Seconds(30)
                            : absl::Minutes(20));
            return StringMap{{kNextSecretIdKey, ""}};
          }
          credential.failed_verification_count = 0;
          credential.pending_revocation = std::exchange(
              credential.previous, std::exchange(credential.current, target));
          credential.secret_id_digest = ComputeShortDigest({login.secret_id});
          credential.rotated_at = now_;
          return StringMap{{kSecretIdKey, login.secret_id},
                           {kNextSecretIdKey, ""}};
        });
  }

  // First verifies that the unlocker can use the current key version, so that
  // an incorrect policy fails before the key is rotated.
  bool StartKeyRotation() {
    const KeyVersions& versions = rotator_.state.versions;
    if (versions.current > 0 && now_ < GetDueTime(versions)) {
      plan_.RequeueAt(GetDueTime(versions));
      return false;
    }
    return PlanTask(
        rotator_, "verify the transit key",
        MakeVaultTask(VaultTask::kRotateKey, unlocker_.MakeLogin(kSecretIdKey)),
        [&](const Json& result, RotationState& state) {
          if (versions.current == 0) {
            AdoptVaultVersions(result, state.versions);
          } else {
            state.versions.target = GetIntAt(result, {"latest"}) + 1;
          }
          return StringMap();
        });
  }

  bool ResumeKeyRotation() {
    const KeyVersions& versions = rotator_.state.versions;
    if (versions.desired_min_decryption_version >
        versions.min_decryption_version) {
      return PlanTask(rotator_,
                      absl::StrCat("retire key versions below ",
                                   versions.desired_min_decryption_version),
                      MakeVaultTask(VaultTask::kRetireKeyVersions, {},
                                    versions.desired_min_decryption_version),
                      [](const Json& result, RotationState& state) {
                        state.versions.min_decryption_version =
                            GetIntAt(result, {"oldest"});
                        state.versions.desired_min_decryption_version = 0;
                        return StringMap();
                      });
    }
    if (versions.target == 0) return false;
    return PlanTask(
        rotator_, absl::StrCat("rotate the key to version ", versions.target),
        MakeVaultTask(VaultTask::kRotateKey, unlocker_.MakeLogin(kSecretIdKey),
                      versions.target),
        [&](const Json& result, RotationState& state) {
          AdoptVaultVersions(result, state.versions);
          return StringMap();
        });
  }

  void AdoptVaultVersions(const Json& result, KeyVersions& versions) const {
    versions = {GetIntAt(result, {"latest"}),
                0,
                GetIntAt(result, {"oldest"}),
                0,
                now_,
                std::nullopt};
  }

  const Spec spec_;
  const ObservedState& observed_;
  const absl::Time now_;
  const AppRole rotator_;
  const AppRole unlocker_;
  Plan plan_;
  // Whether the latest attempt of the task that PlanTask last submitted has
  // failed.
  bool has_step_failed_ = false;
};

}  // namespace

Plan PlanRotations(const ParentResource& parent, Spec spec,
                   const ObservedState& observed, absl::Time now) {
  return RotationPlanner(parent, std::move(spec), observed, now).Run();
}

}  // namespace mutant::planner::unlock_node

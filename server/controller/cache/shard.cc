#include "server/controller/cache/shard.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/progress.h"

namespace mutant::controller {
namespace {

std::string MakeLeaseName(std::string_view ns, std::string_view resource_name) {
  return absl::StrCat(ns.empty() ? "mutantd.cluster" : "mutantd",
                      resource_name.empty() ? "" : "-",
                      resource_name.substr(0, 230),
                      resource_name.size() > 230 ? "0" : "");
}

std::string MakeChildLabelSelector(const ApiType& type,
                                   const std::string& resource_name) {
  const std::string_view label = planner::GetChildLabelKey(type);
  return resource_name.empty()
             ? std::string(label)
             : absl::StrCat(label, "=", ConvertNameToLabelValue(resource_name));
}

}  // namespace

SyncError ToSyncError(const absl::Status& status) {
  std::string_view reason = service::sync_error_reason::kRetrying;
  if (absl::IsUnavailable(status))
    reason = service::sync_error_reason::kUnreachable;
  if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status))
    reason = service::sync_error_reason::kForbidden;
  return {reason, std::string(status.message())};
}

Shard::Shard(const service::ServiceContext& context, std::string ns,
             Callbacks callbacks)
    : context_(context),
      ns_(std::move(ns)),
      callbacks_(std::move(callbacks)),
      leader_elector_(*context.cluster, ns_.empty() ? "default" : ns_,
                      MakeLeaseName(ns_, context.scope.only_name),
                      context.store.id(), callbacks_.on_state_change),
      dependency_tracker_(*context.cluster, ns_,
                          callbacks_.on_dependency_change,
                          callbacks_.on_state_change) {
  for (const planner::Kind* kind : context.scope.kinds) {
    AddCustomResourceInformer(*kind);
    for (const ApiType& type : kind->traits().child_types)
      AddChildInformer(type);
  }
  if (!child_informers_.contains(kDeployments)) return;
  autoscaler_informer_ = std::make_unique<kube::TypedInformer<Object>>(
      *context_.cluster, kube::ResourceSelector{kAutoscalers, ns_},
      planner::ProjectAutoscaler,
      std::bind_front(&Shard::HandleAutoscalerChange, this),
      std::bind_front(&Shard::HandleInformerStateChange, this));
}

void Shard::AddCustomResourceInformer(const planner::Kind& kind) {
  const std::string& resource_name = context_.scope.only_name;
  cr_informers_[&kind] = std::make_unique<CustomResourceInformer>(
      *context_.cluster,
      kube::ResourceSelector{
          kind.type(), ns_, "",
          resource_name.empty() ? "" : "metadata.name=" + resource_name},
      std::bind_front(ParseCustomResource, std::cref(kind)),
      [this, &kind](const Object* old_object, const Object* new_object) {
        const Object& object =
            new_object != nullptr ? *new_object : *old_object;
        callbacks_.on_resource_change({kind.name(), object.ns, object.name});
      },
      std::bind_front(&Shard::HandleInformerStateChange, this));
}

void Shard::AddChildInformer(const ApiType& type) {
  if (child_informers_.contains(type)) return;
  child_informers_[type] = std::make_unique<ChildInformer>(
      *context_.cluster,
      kube::ResourceSelector{
          type, ns_, MakeChildLabelSelector(type, context_.scope.only_name)},
      std::bind_front(planner::ProjectChild, type),
      [this](const Object* old_object, const Object* new_object) {
        EnqueueOwner(old_object);
        EnqueueOwner(new_object);
      },
      std::bind_front(&Shard::HandleInformerStateChange, this));
}

void Shard::HandleAutoscalerChange(const Object* old_object,
                                   const Object* new_object) const {
  if (old_object != nullptr && new_object != nullptr &&
      old_object->index_keys == new_object->index_keys)
    return;
  for (const Object* autoscaler : {old_object, new_object}) {
    if (autoscaler == nullptr) continue;
    const std::string& target = autoscaler->index_keys.front();
    EnqueueOwner(child_informer(kDeployments)
                     .Get(autoscaler->ns, target.substr(target.find('/') + 1))
                     .get());
  }
}

void Shard::HandleInformerStateChange() {
  informer_state_change_nanos_ = absl::ToUnixNanos(context_.Now());
  callbacks_.on_state_change();
}

void Shard::Start() {
  leader_elector_.Start();
  for (const auto& [kind, informer] : cr_informers_) informer->Start();
  for (const auto& [type, informer] : child_informers_) informer->Start();
  if (autoscaler_informer_ != nullptr) autoscaler_informer_->Start();
}

void Shard::EnqueueOwner(const Object* child) const {
  if (child == nullptr) return;
  const service::Key key = {child->controller.kind, child->ns,
                            child->controller.name};
  if (context_.scope.CheckContains(key).ok())
    callbacks_.on_dependency_change(key);
}

std::vector<const kube::Informer*> Shard::GetRequiredInformers(
    const planner::Kind& kind) const {
  std::vector<const kube::Informer*> informers = {&cr_informer(kind)};
  for (const ApiType& type : kind.traits().child_types) {
    informers.push_back(&child_informer(type));
    if (type == kDeployments) informers.push_back(autoscaler_informer());
  }
  return informers;
}

bool Shard::IsInitialSyncPending(const planner::Kind& kind) const {
  return !leader_elector_.state().has_value() ||
         std::ranges::any_of(GetRequiredInformers(kind),
                             [](const kube::Informer* informer) {
                               return !informer->state().has_value();
                             });
}

std::optional<SyncError> Shard::GetCacheSyncError(
    const planner::Kind& kind) const {
  for (const kube::Informer* required_informer : GetRequiredInformers(kind)) {
    const absl::Status state = required_informer->state().value_or(
        absl::UnavailableError("initial list has not finished"));
    if (absl::IsNotFound(state) && required_informer == &cr_informer(kind)) {
      return SyncError{
          service::sync_error_reason::kCrdMissing,
          absl::StrCat("the cluster has no CRD for ", kind.name(),
                       "; install it with: mutantd crds | kubectl apply -f -")};
    }
    if (!state.ok()) return ToSyncError(state);
  }
  return std::nullopt;
}

std::optional<SyncError> Shard::GetLeadershipError() const {
  const absl::Status state = leader_elector_.state().value_or(
      absl::UnavailableError("leader election is starting"));
  if (state.ok()) return std::nullopt;
  if (absl::IsFailedPrecondition(state))
    return SyncError{service::sync_error_reason::kStandby,
                     std::string(state.message())};
  SyncError sync_error = ToSyncError(state);
  sync_error.message = "cannot acquire the Lease: " + sync_error.message;
  return sync_error;
}

}  // namespace mutant::controller

#include "server/service/service_context.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/names.h"
#include "server/kinds/kind_registry.h"
#include "server/service/errors.h"
#include "server/service/write_backend.h"

namespace mutant::service {

const planner::Kind* Scope::FindOtherVariantKind(
    const planner::Kind& kind) const {
  const auto it = std::ranges::find_if(kinds, [&](const planner::Kind* other) {
    return other != &kind && !other->traits().variants_field.empty();
  });
  return it == kinds.end() || kind.traits().variants_field.empty() ? nullptr
                                                                   : *it;
}

absl::Status Scope::CheckContains(const Key& key) const {
  if (std::ranges::none_of(kinds, [&](const planner::Kind* kind) {
        return kind->type().kind == key.kind;
      })) {
    return MakeOutOfScopeError(key, "--kinds");
  }
  if (!namespaces.empty() && !namespaces.contains(key.ns))
    return MakeOutOfScopeError(key, "--namespaces");
  if (!only_name.empty() && only_name != key.name)
    return MakeOutOfScopeError(key, "--only");
  return absl::OkStatus();
}

absl::StatusOr<Key> MakeKey(const planner::Kind& kind, std::string_view ns,
                            std::string_view name,
                            std::string_view name_field) {
  if (ns.empty()) ns = "default";
  RETURN_IF_ERROR(CheckDnsLabel("namespace", ns));
  RETURN_IF_ERROR(CheckDnsSubdomain(name_field, name));
  return Key{kind.name(), std::string(ns), std::string(name)};
}

const planner::Kind& GetKind(const Key& key) {
  return *planner::FindKind(key.kind).value();
}

absl::StatusOr<storage::Resource> GetResource(const ServiceContext& context,
                                              const Key& key) {
  context.write_backend.WaitForReplication(context, key);
  ASSIGN_OR_RETURN(std::optional<storage::Resource> resource,
                   context.store.Get(key));
  if (!resource.has_value()) return MakeResourceNotFoundError(key);
  return *std::move(resource);
}

std::string ComputeEtag(const ServiceContext& context,
                        const storage::Resource& resource) {
  return ComputeEtag(context.write_backend.GetEtagIdentity(resource),
                     resource.latest.body);
}

std::string ComputeEtag(std::string_view identity, std::string_view body) {
  return ComputeShortDigest({identity, body});
}

absl::Status CheckEtag(const ServiceContext& context,
                       const storage::Resource& resource,
                       std::string_view etag) {
  return etag.empty() || etag == ComputeEtag(context, resource)
             ? absl::OkStatus()
             : MakeStaleEtagError(resource.key);
}

}  // namespace mutant::service

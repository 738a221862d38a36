#include "client/client.h"

#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/connection.h"

namespace mutant::client {
namespace {

using KeyStub = v1::KeyService::Stub;
using MutationStub = v1::MutationService::Stub;
using ResourceStub = v1::ResourceService::Stub;

}  // namespace

Client::Client(Options options)
    : connection_(std::make_shared<Connection>(std::move(options))) {}

absl::StatusOr<v1::Mutation> Client::CreateMutation(
    v1::CreateMutationRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::CreateMutation, request);
}

absl::StatusOr<v1::Mutation> Client::GetMutation(
    v1::GetMutationRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::GetMutation, request);
}

absl::StatusOr<v1::Mutation> Client::UpdateMutation(
    v1::UpdateMutationRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::UpdateMutation, request);
}

absl::Status Client::DeleteMutation(v1::DeleteMutationRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::DeleteMutation, request)
      .status();
}

absl::StatusOr<v1::VariantChange> Client::PutVariant(
    v1::PutVariantRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::PutVariant, request);
}

absl::StatusOr<v1::VariantChange> Client::DeleteVariant(
    v1::DeleteVariantRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::DeleteVariant, request);
}

absl::StatusOr<v1::RotateTokenResponse> Client::RotateToken(
    v1::RotateTokenRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::RotateToken, request);
}

absl::StatusOr<v1::ApplyResponse> Client::Apply(
    v1::ApplyRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::Apply, request);
}

absl::StatusOr<v1::Resource> Client::Get(v1::GetRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::Get, request);
}

absl::StatusOr<v1::Change> Client::Delete(v1::DeleteRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::Delete, request);
}

absl::StatusOr<std::vector<v1::Mutation>> Client::ListMutations(
    v1::ListMutationsRequest request) const {
  return connection_->FetchAllPages(
      &MutationStub::ListMutations,
      &v1::ListMutationsResponse::mutable_mutations, request);
}

absl::StatusOr<std::vector<v1::Resource>> Client::List(
    v1::ListRequest request) const {
  return connection_->FetchAllPages(
      &ResourceStub::List, &v1::ListResponse::mutable_resources, request);
}

absl::Status Client::WatchMutations(
    v1::WatchMutationsRequest request,
    absl::FunctionRef<bool(const v1::WatchMutationsResponse&)> on_event,
    const WatchLimits& limits) const {
  return connection_->CallStreamingMethod(&MutationStub::WatchMutations,
                                          request, on_event, limits);
}

absl::Status Client::Watch(
    v1::WatchRequest request,
    absl::FunctionRef<bool(const v1::WatchResponse&)> on_event,
    const WatchLimits& limits) const {
  return connection_->CallStreamingMethod(&ResourceStub::Watch, request,
                                          on_event, limits);
}

absl::StatusOr<v1::Mutation> Client::PromoteVariant(
    v1::PromoteVariantRequest request) const {
  return connection_->CallUnaryMethod(&MutationStub::PromoteVariant, request);
}

absl::StatusOr<v1::DiffResponse> Client::Diff(v1::DiffRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::Diff, request);
}

absl::StatusOr<v1::ListRevisionsResponse> Client::ListRevisions(
    v1::ListRevisionsRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::ListRevisions, request);
}

absl::StatusOr<v1::RollbackResponse> Client::Rollback(
    v1::RollbackRequest request) const {
  return connection_->CallUnaryMethod(&ResourceStub::Rollback, request);
}

absl::StatusOr<v1::ControllerState> Client::CreateControllerState(
    v1::CreateControllerStateRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::CreateControllerState, request);
}

absl::StatusOr<v1::ControllerState> Client::GetControllerState(
    v1::GetControllerStateRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::GetControllerState, request);
}

absl::StatusOr<v1::ControllerState> Client::UpdateControllerState(
    v1::UpdateControllerStateRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::UpdateControllerState, request);
}

absl::Status Client::DeleteControllerState(
    v1::DeleteControllerStateRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::DeleteControllerState, request)
      .status();
}

absl::StatusOr<v1::Keys> Client::FetchKeys(v1::PeerRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::FetchKeys, request);
}

absl::Status Client::RemovePeer(v1::PeerRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::RemovePeer, request).status();
}

absl::Status Client::RotateKeys(v1::RotateKeysRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::RotateKeys, request).status();
}

absl::Status Client::ImportKeys(v1::ImportKeysRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::ImportKeys, request).status();
}

absl::Status Client::RevokeKey(v1::RevokeKeyRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::RevokeKey, request).status();
}

absl::StatusOr<v1::RetireKeysResponse> Client::RetireKeys(
    v1::RetireKeysRequest request) const {
  return connection_->CallUnaryMethod(&KeyStub::RetireKeys, request);
}

absl::Status Client::ReportKeys(v1::ReportKeysRequest request,
                                const std::stop_token& stop_token) const {
  return connection_->CallUnaryMethod(&KeyStub::ReportKeys, request, stop_token)
      .status();
}

absl::StatusOr<std::vector<v1::ControllerState>> Client::ListControllerStates(
    v1::ListControllerStatesRequest request) const {
  return connection_->FetchAllPages(
      &KeyStub::ListControllerStates,
      &v1::ListControllerStatesResponse::mutable_controller_states, request);
}

absl::Status Client::WatchKeys(v1::PeerRequest request,
                               absl::FunctionRef<bool(const v1::Keys&)> on_keys,
                               const WatchLimits& limits) const {
  return connection_->CallStreamingMethod(&KeyStub::WatchKeys, request, on_keys,
                                          limits);
}

absl::StatusOr<v1::ListKindsResponse> Client::ListKinds() const {
  v1::ListKindsRequest request;
  return connection_->CallUnaryMethod(&ResourceStub::ListKinds, request);
}

absl::Status Client::Backup(
    absl::FunctionRef<bool(const v1::BackupResponse&)> on_chunk) const {
  v1::BackupRequest request;
  return connection_->CallStreamingMethod(&ResourceStub::Backup, request,
                                          on_chunk, {});
}

}  // namespace mutant::client

// A program written against the headers of the format 1 release. It must keep
// compiling and running without changes.
//
//   format1_client SERVER MUTATION_TOKEN KEY_RING_TOKEN

#include <concepts>
#include <iostream>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/key_ring.h"
#include "manifest/field_error.h"

namespace {

namespace v1 = mutant::v1;
using mutant::client::Client;
using mutant::client::KeyRing;

template <typename T>
concept HasReleasedMethods =
    requires(const T client, bool (*on_event)(const v1::WatchResponse&),
             bool (*on_mutation)(const v1::WatchMutationsResponse&),
             bool (*on_keys)(const v1::Keys&),
             bool (*on_chunk)(const v1::BackupResponse&)) {
      {
        client.CreateMutation(v1::CreateMutationRequest())
      } -> std::same_as<absl::StatusOr<v1::Mutation>>;
      {
        client.GetMutation(v1::GetMutationRequest())
      } -> std::same_as<absl::StatusOr<v1::Mutation>>;
      {
        client.UpdateMutation(v1::UpdateMutationRequest())
      } -> std::same_as<absl::StatusOr<v1::Mutation>>;
      {
        client.DeleteMutation(v1::DeleteMutationRequest())
      } -> std::same_as<absl::Status>;
      {
        client.PutVariant(v1::PutVariantRequest())
      } -> std::same_as<absl::StatusOr<v1::VariantChange>>;
      {
        client.DeleteVariant(v1::DeleteVariantRequest())
      } -> std::same_as<absl::StatusOr<v1::VariantChange>>;
      {
        client.PromoteVariant(v1::PromoteVariantRequest())
      } -> std::same_as<absl::StatusOr<v1::Mutation>>;
      {
        client.RotateToken(v1::RotateTokenRequest())
      } -> std::same_as<absl::StatusOr<v1::RotateTokenResponse>>;
      {
        client.Apply(v1::ApplyRequest())
      } -> std::same_as<absl::StatusOr<v1::ApplyResponse>>;
      {
        client.Get(v1::GetRequest())
      } -> std::same_as<absl::StatusOr<v1::Resource>>;
      {
        client.Delete(v1::DeleteRequest())
      } -> std::same_as<absl::StatusOr<v1::Change>>;
      {
        client.Diff(v1::DiffRequest())
      } -> std::same_as<absl::StatusOr<v1::DiffResponse>>;
      {
        client.ListRevisions(v1::ListRevisionsRequest())
      } -> std::same_as<absl::StatusOr<v1::ListRevisionsResponse>>;
      {
        client.Rollback(v1::RollbackRequest())
      } -> std::same_as<absl::StatusOr<v1::RollbackResponse>>;
      {
        client.CreateControllerState(v1::CreateControllerStateRequest())
      } -> std::same_as<absl::StatusOr<v1::ControllerState>>;
      {
        client.GetControllerState(v1::GetControllerStateRequest())
      } -> std::same_as<absl::StatusOr<v1::ControllerState>>;
      {
        client.UpdateControllerState(v1::UpdateControllerStateRequest())
      } -> std::same_as<absl::StatusOr<v1::ControllerState>>;
      {
        client.DeleteControllerState(v1::DeleteControllerStateRequest())
      } -> std::same_as<absl::Status>;
      {
        client.FetchKeys(v1::PeerRequest())
      } -> std::same_as<absl::StatusOr<v1::Keys>>;
      { client.RemovePeer(v1::PeerRequest()) } -> std::same_as<absl::Status>;
      {
        client.RotateKeys(v1::RotateKeysRequest())
      } -> std::same_as<absl::Status>;
      {
        client.ImportKeys(v1::ImportKeysRequest())
      } -> std::same_as<absl::Status>;
      {
        client.RevokeKey(v1::RevokeKeyRequest())
      } -> std::same_as<absl::Status>;
      {
        client.RetireKeys(v1::RetireKeysRequest())
      } -> std::same_as<absl::StatusOr<v1::RetireKeysResponse>>;
      {
        client.ReportKeys(v1::ReportKeysRequest())
      } -> std::same_as<absl::Status>;
      {
        client.ListMutations(v1::ListMutationsRequest())
      } -> std::same_as<absl::StatusOr<std::vector<v1::Mutation>>>;
      {
        client.List(v1::ListRequest())
      } -> std::same_as<absl::StatusOr<std::vector<v1::Resource>>>;
      {
        client.ListControllerStates(v1::ListControllerStatesRequest())
      } -> std::same_as<absl::StatusOr<std::vector<v1::ControllerState>>>;
      {
        client.ListKinds()
      } -> std::same_as<absl::StatusOr<v1::ListKindsResponse>>;
      client.ReportKeys({}, std::stop_token());
      client.Backup(on_chunk);
      client.Watch({}, on_event, {.deadline = absl::Now(), .stop = {}});
      client.WatchMutations({}, on_mutation);
      client.WatchKeys({}, on_keys);
    };
static_assert(HasReleasedMethods<Client>);

Client MakeClient(const std::string& server, const std::string& token) {
  return Client({.server = server,
                 .token = token,
                 .token_file = "",
                 .plaintext = false,
                 .tls_authority = "",
                 .tls_certificate = "",
                 .tls_key = "",
                 .tls_server_name = "",
                 .timeout = absl::Seconds(30),
                 .wait_timeout = absl::Minutes(1),
                 .retry_for = absl::Seconds(5)});
}

absl::Status AddVariant(const Client& client) {
  v1::PutVariantRequest request;
  request.set_namespace_("upgrade");
  request.set_mutation("shop");
  request.mutable_variant()->set_label("Not_Valid");
  const absl::Status error = client.PutVariant(request).status();
  if (mutant::FieldOf(error) != "variant.label" || mutant::WasStored(error) ||
      mutant::DocumentOf(error).has_value())
    return mutant::FieldError("variant.label",
                              "unexpected result: " + error.ToString());
  request.mutable_variant()->set_label("added");
  request.set_wait(v1::WAIT_APPLIED);
  return mutant::WithContext("PutVariant", client.PutVariant(request).status());
}

absl::Status PrintSigningKeyId(const Client& client) {
  v1::PeerRequest peer;
  peer.set_namespace_("upgrade");
  peer.set_name("sessions");
  peer.set_peer("released-program");
  const auto ring = KeyRing::Join(client, peer);
  if (!ring.ok()) return ring.status();
  const KeyRing::Key key = (*ring)->Signing();
  if ((*ring)->Find(key.id) == key.value)
    std::cout << "signing with " << key.id << "\n";
  return (*ring)->trouble();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  absl::Status status = AddVariant(MakeClient(argv[1], argv[2]));
  status.Update(PrintSigningKeyId(MakeClient(argv[1], argv[3])));
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

// A thin, typed client for mutantd. proto/mutant/v1 documents the messages.

#ifndef CLIENT_CLIENT_H_
#define CLIENT_CLIENT_H_

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "mutant/v1/key_service.pb.h"
#include "mutant/v1/mutation_service.pb.h"
#include "mutant/v1/resource_service.pb.h"

namespace mutant::client {

struct Options {
  // HOST:PORT or unix:PATH. Defaults to $MUTANT_SERVER, or to 127.0.0.1:50051
  // if that is unset.
  std::string server = {};

  // The bearer token, in order of precedence: `token`, `token_file`,
  // $MUTANT_TOKEN and, for a server on loopback or a Unix socket, the admin
  // token in the default data directory. A token file is read on every call, so
  // a mounted Secret can be rotated.
  std::string token = {};
  std::string token_file = {};

  // Disables TLS even for a non-loopback server. For use with a service mesh
  // that provides TLS.
  bool plaintext = false;
  // Paths of the PEM files for the CA, the client certificate and its private
  // key, which are reloaded when they change. They default to $MUTANT_TLS_CA,
  // $MUTANT_TLS_CERT and $MUTANT_TLS_KEY. Setting any of them enables TLS on
  // loopback too. If `tls_authority` is empty, the system's root CAs are used.
  std::string tls_authority = {};
  std::string tls_certificate = {};
  std::string tls_key = {};
  // The name expected in the server's certificate. Defaults to the host in
  // `server`.
  std::string tls_server_name = {};

  // The timeout of a unary call, including retries. `wait_timeout` applies
  // instead to Diff and to requests with WAIT_APPLIED or WAIT_READY.
  absl::Duration timeout = absl::Seconds(30);
  absl::Duration wait_timeout = absl::Minutes(5);

  // How long to retry while the server is unavailable, from the first failure.
  absl::Duration retry_for = absl::Seconds(30);
};

// Conditions that end a watch.
struct WatchLimits {
  absl::Time deadline = absl::InfiniteFuture();
  std::stop_token stop = {};
};

// Thread-safe, and cheap to copy.
//
// A call is retried while the server is unavailable. Retries are idempotent,
// because the client generates a `request_id` if the request's is empty. Errors
// carry the server's status code and message; use manifest/field_error.h to
// read their details.
class Client {
 public:
  // Connects on first use.
  explicit Client(Options options = {});

  absl::StatusOr<v1::Mutation> CreateMutation(
      v1::CreateMutationRequest request) const;
  absl::StatusOr<v1::Mutation> GetMutation(
      v1::GetMutationRequest request) const;
  absl::StatusOr<v1::Mutation> UpdateMutation(
      v1::UpdateMutationRequest request) const;
  absl::Status DeleteMutation(v1::DeleteMutationRequest request) const;
  absl::StatusOr<v1::VariantChange> PutVariant(
      v1::PutVariantRequest request) const;
  absl::StatusOr<v1::VariantChange> DeleteVariant(
      v1::DeleteVariantRequest request) const;
  absl::StatusOr<v1::Mutation> PromoteVariant(
      v1::PromoteVariantRequest request) const;
  absl::StatusOr<v1::RotateTokenResponse> RotateToken(
      v1::RotateTokenRequest request) const;

  absl::StatusOr<v1::ApplyResponse> Apply(v1::ApplyRequest request) const;
  absl::StatusOr<v1::Resource> Get(v1::GetRequest request) const;
  absl::StatusOr<v1::Change> Delete(v1::DeleteRequest request) const;
  absl::StatusOr<v1::DiffResponse> Diff(v1::DiffRequest request) const;
  absl::StatusOr<v1::ListRevisionsResponse> ListRevisions(
      v1::ListRevisionsRequest request) const;
  absl::StatusOr<v1::RollbackResponse> Rollback(
      v1::RollbackRequest request) const;
  absl::StatusOr<v1::ListKindsResponse> ListKinds() const;
  // Streams a backup to `on_chunk`, which returns false to cancel. After an
  // error or cancellation, the chunks received are incomplete; discard them.
  absl::Status Backup(
      absl::FunctionRef<bool(const v1::BackupResponse&)> on_chunk) const;

  // Key ring methods. Peers should use KeyRing, in client/key_ring.h.
  absl::StatusOr<v1::ControllerState> CreateControllerState(
      v1::CreateControllerStateRequest request) const;
  absl::StatusOr<v1::ControllerState> GetControllerState(
      v1::GetControllerStateRequest request) const;
  absl::StatusOr<v1::ControllerState> UpdateControllerState(
      v1::UpdateControllerStateRequest request) const;
  absl::Status DeleteControllerState(
      v1::DeleteControllerStateRequest request) const;
  absl::StatusOr<v1::Keys> FetchKeys(v1::PeerRequest request) const;
  absl::Status RemovePeer(v1::PeerRequest request) const;
  absl::Status RotateKeys(v1::RotateKeysRequest request) const;
  absl::Status ImportKeys(v1::ImportKeysRequest request) const;
  absl::Status RevokeKey(v1::RevokeKeyRequest request) const;
  absl::StatusOr<v1::RetireKeysResponse> RetireKeys(
      v1::RetireKeysRequest request) const;
  // Returns OK early if a stop is requested on `stop_token`.
  absl::Status ReportKeys(v1::ReportKeysRequest request,
                          const std::stop_token& stop_token = {}) const;

  // The List methods fetch all pages.
  absl::StatusOr<std::vector<v1::Mutation>> ListMutations(
      v1::ListMutationsRequest request) const;
  absl::StatusOr<std::vector<v1::Resource>> List(v1::ListRequest request) const;
  absl::StatusOr<std::vector<v1::ControllerState>> ListControllerStates(
      v1::ListControllerStatesRequest request) const;

  // The Watch methods invoke the callback for each event. They return OK when
  // it returns false or `limits.stop` is triggered, and DEADLINE_EXCEEDED at
  // `limits.deadline`. After its first event, a watch reconnects regardless of
  // Options::retry_for and resumes from the last event.
  absl::Status WatchMutations(
      v1::WatchMutationsRequest request,
      absl::FunctionRef<bool(const v1::WatchMutationsResponse&)> on_event,
      const WatchLimits& limits = {}) const;
  absl::Status Watch(v1::WatchRequest request,
                     absl::FunctionRef<bool(const v1::WatchResponse&)> on_event,
                     const WatchLimits& limits = {}) const;

  absl::Status WatchKeys(v1::PeerRequest request,
                         absl::FunctionRef<bool(const v1::Keys&)> on_keys,
                         const WatchLimits& limits = {}) const;

 private:
  class Connection;
  std::shared_ptr<Connection> connection_;
};

}  // namespace mutant::client

#endif  // CLIENT_CLIENT_H_

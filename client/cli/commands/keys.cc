// The `mutantctl keys` commands. A name refers to a key ring (ControllerState)
// or an UnlockNode, and may be written KIND/NAME.

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "manifest/resource_status.h"
#include "utf8_validity.h"

namespace mutant::cli {
namespace {

constexpr char kControllerStateKind[] = "ControllerState";
constexpr char kUnlockNodeKind[] = "UnlockNode";
constexpr char kRingOrNodeHelp[] = "Key ring or UnlockNode name, or KIND/NAME";

// Fetches the named resource. If no kind is specified, tries ControllerState
// and then UnlockNode.
absl::StatusOr<v1::Resource> GetKeyResource(const client::Client& client,
                                            const GlobalOptions& global,
                                            const ResourceRef& resource) {
  auto request = MakeRequest<v1::GetRequest>(global, resource);
  if (!resource.kind.empty()) return client.Get(request);
  request.set_kind(kControllerStateKind);
  absl::StatusOr<v1::Resource> ring = client.Get(request);
  if (!absl::IsNotFound(ring.status())) return ring;
  request.set_kind(kUnlockNodeKind);
  absl::StatusOr<v1::Resource> node = client.Get(request);
  return node.ok() ? node : ring;
}

template <typename Request>
absl::StatusOr<Request> MakeRequestForKind(const GlobalOptions& global,
                                           const ResourceRef& resource,
                                           std::string_view expected_kind) {
  if (!resource.kind.empty() &&
      !absl::StartsWithIgnoreCase(resource.kind, expected_kind))
    return absl::InvalidArgumentError(
        absl::StrCat("this command supports only kind ", expected_kind));
  return MakeRequest<Request>(global, resource);
}

struct KeysStatusOptions {
  ResourceRef resource;
};

std::string FormatDueTime(const std::optional<absl::Time>& due_time) {
  if (!due_time.has_value()) return "";
  const absl::Time now = absl::Now();
  return absl::StrCat(
      FormatTimestamp(*due_time),
      *due_time < now
          ? absl::StrCat(" (", FormatAge(*due_time), " ago)")
          : absl::StrCat(" (in ", FormatAge(now - (*due_time - now)), ")"));
}

void PrintKeyRingStatus(const KeyRingStatus& ring, Table& fields) {
  fields.AddField("Phase", ring.phase);
  fields.AddField("Signing", ring.signing_key_id);
  fields.AddField("Accepted", absl::StrJoin(ring.accepted_key_ids, ", "));
  fields.AddField("Retiring", absl::StrJoin(ring.retiring_key_ids, ", "));
  fields.AddField("Next due", FormatDueTime(ring.due_time));
  fields.Flush();
  if (ring.peers.empty()) return;
  PrintLine("Peers:");
  Table table("  ");
  table.AddRow({"NAME", "SIGNING KEY", "NEXT KEY", "BLOCKING"});
  for (const KeyPeerStatus& peer : ring.peers) {
    table.AddRow({peer.name, peer.signing_key_id, peer.next_key_id,
                  peer.is_blocking ? "yes" : ""});
  }
  table.Flush();
}

void PrintUnlockParts(const std::vector<UnlockPartStatus>& parts) {
  Table table("  ");
  table.AddRow({"PART", "CURRENT", "TARGET", "RETIRING", "NEXT DUE"});
  for (const UnlockPartStatus& part : parts) {
    table.AddRow({part.name, part.current, part.target, part.retiring,
                  FormatDueTime(part.due_time)});
  }
  table.Flush();
}

absl::StatusOr<ResourceStatus> ParseKeyResourceStatus(
    const v1::Resource& resource) {
  ASSIGN_OR_RETURN(const Json manifest,
                   ConvertMessageToJson(resource.manifest()));
  return ResourceStatus::Parse(GetValueAt(manifest, {"status"}));
}

absl::Status RunKeysStatus(const GlobalOptions& global,
                           const KeysStatusOptions& options) {
  ASSIGN_OR_RETURN(
      const v1::Resource resource,
      GetKeyResource(MakeClient(global), global, options.resource));
  ASSIGN_OR_RETURN(const ResourceStatus status,
                   ParseKeyResourceStatus(resource));
  Table fields;
  fields.AddField("Name", FormatResourceName(resource.kind(), resource.name()));
  fields.AddField("Status", resource.progress().reason());
  fields.AddField("Message", status.message);
  if (resource.kind() == kUnlockNodeKind) {
    fields.Flush();
    PrintUnlockParts(status.unlock_parts);
  } else {
    PrintKeyRingStatus(status.key_ring, fields);
  }
  return absl::OkStatus();
}

void AddKeysStatusCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysStatus,
      {.name = "status",
       .summary = "Show the rotation phase, next due time and blocking peers",
       .example = "keys status sessions"});
  AddNameArgument(command, "NAME", options.resource, kRingOrNodeHelp);
}

struct KeysRotateOptions {
  ResourceRef resource;
};

absl::Status RunKeysRotate(const GlobalOptions& global,
                           const KeysRotateOptions& options) {
  const client::Client client = MakeClient(global);
  ASSIGN_OR_RETURN(const v1::Resource resource,
                   GetKeyResource(client, global, options.resource));
  auto request = MakeRequest<v1::RotateKeysRequest>(global, options.resource);
  request.set_kind(resource.kind());
  RETURN_IF_ERROR(client.RotateKeys(request));
  const absl::StatusOr<ResourceStatus> status =
      ParseKeyResourceStatus(resource);
  const bool retiring = resource.kind() == kControllerStateKind &&
                        status.ok() && status->key_ring.phase == "Retiring";
  PrintLine(absl::StrCat(
      FormatResourceName(resource.kind(), resource.name()),
      " is due for rotation",
      retiring ? ", which starts after the current rotation completes" : ""));
  return absl::OkStatus();
}

void AddKeysRotateCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysRotate, {.name = "rotate",
                      .summary = "Request an immediate key rotation",
                      .example = "keys rotate sessions"});
  AddNameArgument(command, "NAME", options.resource, kRingOrNodeHelp);
}

struct KeysImportOptions {
  ResourceRef ring;
  std::vector<std::string> sources;
};

// `source` is FILE or ID=FILE. FILE "-" is standard input.
absl::Status ReadKeyFile(const std::string& source, v1::Key& key) {
  const size_t equals_index = source.find('=');
  const std::string path = source.substr(equals_index + 1);
  ASSIGN_OR_RETURN(const std::string content,
                   path == "-" ? ReadAll(STDIN_FILENO, "<stdin>", 8192)
                               : ReadFile(path, 8192));
  // Strip the byte order mark and trailing newline that editors may add.
  const std::string_view value = absl::StripSuffix(
      absl::StripSuffix(absl::StripPrefix(content, "\xEF\xBB\xBF"), "\n"),
      "\r");
  if (!utf8_range::IsStructurallyValid(value))
    return absl::InvalidArgumentError(path +
                                      " is not valid UTF-8; keys are stored as "
                                      "text, so use the text encoding that "
                                      "your applications expect");
  key.set_id(equals_index == std::string::npos
                 ? "imported"
                 : source.substr(0, equals_index));
  key.set_value(value);
  return absl::OkStatus();
}

absl::Status RunKeysImport(const GlobalOptions& global,
                           const KeysImportOptions& options) {
  ASSIGN_OR_RETURN(auto request,
                   MakeRequestForKind<v1::ImportKeysRequest>(
                       global, options.ring, kControllerStateKind));
  for (const std::string& source : options.sources)
    RETURN_IF_ERROR(ReadKeyFile(source, *request.add_keys()));
  RETURN_IF_ERROR(MakeClient(global).ImportKeys(request));
  PrintLine(
      absl::StrCat(FormatResourceName(kControllerStateKind, options.ring.name),
                   " has key ", request.keys(0).id()));
  return absl::OkStatus();
}

void AddKeysImportCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysImport,
      {.name = "import",
       .summary = "Initialize a key ring from existing keys",
       .example = "keys import sessions --from-file v1=key.txt"});
  AddNameArgument(command, "RING", options.ring, "Resource name");
  command
      .add_option("--from-file", options.sources,
                  "Key file, or - for standard input; repeatable. The first is "
                  "the signing key")
      ->type_name("[ID=]FILE")
      ->allow_extra_args(false)
      ->required();
}

struct KeysRevokeOptions {
  ResourceRef ring;
  std::string key_id;
};

absl::Status RunKeysRevoke(const GlobalOptions& global,
                           const KeysRevokeOptions& options) {
  ASSIGN_OR_RETURN(auto request,
                   MakeRequestForKind<v1::RevokeKeyRequest>(
                       global, options.ring, kControllerStateKind));
  request.set_id(options.key_id);
  RETURN_IF_ERROR(MakeClient(global).RevokeKey(request));
  PrintLine(
      absl::StrCat(FormatResourceName(kControllerStateKind, options.ring.name),
                   " key ", options.key_id, " revoked"));
  return absl::OkStatus();
}

void AddKeysRevokeCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysRevoke,
      {.name = "revoke",
       .summary = "Revoke a leaked key without waiting for peers",
       .example = "keys revoke sessions 3f2a9c1e-7"});
  AddNameArgument(command, "RING", options.ring, "Resource name");
  AddRequiredArgument(command, "ID", options.key_id, "Key ID");
}

struct KeysRemovePeerOptions {
  ResourceRef ring;
  std::string peer;
};

absl::Status RunKeysRemovePeer(const GlobalOptions& global,
                               const KeysRemovePeerOptions& options) {
  ASSIGN_OR_RETURN(auto request,
                   MakeRequestForKind<v1::PeerRequest>(global, options.ring,
                                                       kControllerStateKind));
  request.set_peer(options.peer);
  RETURN_IF_ERROR(MakeClient(global).RemovePeer(request));
  PrintLine(
      absl::StrCat(FormatResourceName(kControllerStateKind, options.ring.name),
                   " peer ", options.peer, " removed"));
  return absl::OkStatus();
}

void AddKeysRemovePeerCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysRemovePeer,
      {.name = "remove-peer",
       .summary =
           "Remove a terminated peer so that rotations do not wait for it",
       .example = "keys remove-peer sessions web-0"});
  AddNameArgument(command, "RING", options.ring, "Resource name");
  AddRequiredArgument(command, "PEER", options.peer, "Peer name");
}

struct KeysRetireOptions {
  ResourceRef node;
  // Zero selects the current version.
  int64_t min_version = 0;
};

absl::Status RunKeysRetire(const GlobalOptions& global,
                           const KeysRetireOptions& options) {
  ASSIGN_OR_RETURN(auto request, MakeRequestForKind<v1::RetireKeysRequest>(
                                     global, options.node, kUnlockNodeKind));
  request.set_below(options.min_version);
  const client::Client client = MakeClient(global);
  const absl::StatusOr<v1::RetireKeysResponse> response =
      client.RetireKeys(request);
  if (absl::IsNotFound(response.status()) &&
      GetKeyResource(client, global, options.node).ok())
    return absl::InvalidArgumentError(
        "this command supports only kind UnlockNode; a key ring retires its "
        "old keys automatically");
  RETURN_IF_ERROR(response.status());
  PrintLine(absl::StrCat(FormatResourceName(kUnlockNodeKind, options.node.name),
                         " is retiring the versions below ",
                         response->below()));
  return absl::OkStatus();
}

void AddKeysRetireCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunKeysRetire,
      {.name = "retire",
       .summary = "Disable decryption with old versions of an UnlockNode's key",
       .example = "keys retire main --below 7"});
  AddNameArgument(command, "NODE", options.node, "Resource name");
  command
      .add_option(
          "--below", options.min_version,
          "Oldest key version to keep enabled. Default: the current version")
      ->type_name("N");
}

}  // namespace

void AddKeysCommand(CommandGroup& parent) {
  CommandGroup group =
      parent.AddGroup({.name = "keys",
                       .summary = "Inspect and manage key rotation",
                       .example = "keys status sessions"});
  AddKeysStatusCommand(group);
  AddKeysRotateCommand(group);
  AddKeysImportCommand(group);
  AddKeysRevokeCommand(group);
  AddKeysRemovePeerCommand(group);
  AddKeysRetireCommand(group);
}

}  // namespace mutant::cli

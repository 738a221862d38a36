// `mutantctl variant set|restart|promote|rm`

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/diff_printer.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/progress_watcher.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"
#include "manifest/json/proto_conversion.h"
#include "manifest/yaml/reader.h"

namespace mutant::cli {
namespace {

struct VariantRef {
  ResourceRef mutation;
  std::string label;
};

void AddVariantArguments(CLI::App& command, VariantRef& variant) {
  AddMutationArgument(command, variant.mutation);
  AddRequiredArgument(command, "LABEL", variant.label, "Variant label");
}

template <typename Request>
Request MakeVariantRequest(const GlobalOptions& global,
                           const VariantRef& variant,
                           const WriteOptions& write) {
  auto request = MakeRequest<Request>(global, variant.mutation);
  request.set_validate_only(write.dry_run);
  if constexpr (requires { request.variant(); }) {
    request.mutable_variant()->set_label(variant.label);
  } else {
    request.set_label(variant.label);
  }
  return request;
}

WatchTarget MakeMutationTarget(const GlobalOptions& global,
                               const ResourceRef& mutation, int64_t revision) {
  return {.kind = "Mutation",
          .ns = global.GetNamespaceOrDefault(),
          .name = mutation.name,
          .revision = revision};
}

std::string FormatVariantName(const VariantRef& variant) {
  return absl::StrCat(FormatResourceName("Mutation", variant.mutation.name),
                      " variant ", variant.label);
}

absl::Status PrintVariantChange(const VariantRef& variant,
                                const WriteOptions& write,
                                const v1::VariantChange& change) {
  const std::string title = FormatVariantName(variant);
  PrintLine(absl::StrCat(title, " ", FormatOutcome(change.outcome()),
                         GetDryRunSuffix(write.dry_run)));
  for (const std::string& note : change.notes())
    PrintLine(absl::StrCat(title, ": ", note));
  if (PrintChildDiffs(change.diff())) return MakeAlreadyReportedError();
  if (!write.dry_run && !write.wait &&
      change.progress().phase() == v1::PHASE_BLOCKED)
    PrintWarning(absl::StrCat(
        title, " is stored but not applied: ", change.progress().message()));
  return absl::OkStatus();
}

absl::Status PutVariantAndWait(const GlobalOptions& global,
                               const VariantRef& variant,
                               const WriteOptions& write,
                               const v1::PutVariantRequest& request) {
  const client::Client client = MakeClient(global);
  ASSIGN_OR_RETURN(const v1::VariantChange change, client.PutVariant(request));
  RETURN_IF_ERROR(PrintVariantChange(variant, write, change));
  if (!write.wait) return absl::OkStatus();
  WatchTarget target =
      MakeMutationTarget(global, variant.mutation, change.revision());
  target.variant = variant.label;
  return WaitForTargets(client, {target}, WaitCondition::kReady, write.timeout);
}

struct VariantSetOptions {
  VariantRef variant;
  std::map<std::string, std::string> env;
  std::vector<std::string> unset_env;
  std::optional<int> instances;
  // For `image` and `patch_file`, "" clears the variant's override.
  std::optional<std::string> image;
  std::optional<std::string> patch_file;
  // Zero clears the variant's expiration time.
  std::optional<absl::Duration> ttl;
  WriteOptions write;
};

absl::Status SetVariantFields(const VariantSetOptions& options,
                              v1::PutVariantRequest& request) {
  v1::Variant& variant = *request.mutable_variant();
  const auto add_to_update_mask = [&](const char* field) {
    request.mutable_update_mask()->add_paths(field);
  };
  variant.mutable_env()->insert(options.env.begin(), options.env.end());
  request.mutable_unset_env()->Assign(options.unset_env.begin(),
                                      options.unset_env.end());
  if (options.instances.has_value()) variant.set_instances(*options.instances);
  if (options.image.has_value()) {
    add_to_update_mask("image");
    variant.set_image(*options.image);
  }
  if (options.ttl.has_value()) add_to_update_mask("expires_at");
  if (options.ttl > absl::ZeroDuration())
    request.mutable_ttl()->set_seconds(
        absl::ToInt64Seconds(absl::Ceil(*options.ttl, absl::Seconds(1))));
  if (!options.patch_file.has_value()) return absl::OkStatus();
  add_to_update_mask("patch");
  if (options.patch_file->empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Document> patches,
                   ReadDocumentsFromPaths({*options.patch_file}));
  if (patches.size() != 1)
    return absl::InvalidArgumentError(*options.patch_file +
                                      " must contain exactly one patch");
  ConvertJsonToMessage(patches[0].value, *variant.mutable_patch());
  return absl::OkStatus();
}

absl::Status RunVariantSet(const GlobalOptions& global,
                           const VariantSetOptions& options) {
  auto request = MakeVariantRequest<v1::PutVariantRequest>(
      global, options.variant, options.write);
  RETURN_IF_ERROR(SetVariantFields(options, request));
  return PutVariantAndWait(global, options.variant, options.write, request);
}

void AddVariantSetCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunVariantSet,
      {.name = "set",
       .summary = "Create a variant, or update only the specified fields",
       .example = "variant set shop eu --env REGION=eu --instances 2 --wait"});
  AddVariantArguments(command, options.variant);
  AddEnvFlag(command, options.env);
  command
      .add_option("--unset-env", options.unset_env,
                  "Remove an environment variable from the variant; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--instances", options.instances,
                  "Number of pods. Default for a new variant: 1")
      ->type_name("N")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""));
  AddClearableFlag(command, "--image", options.image,
                   "Image of the main container; \"\" uses the base image")
      ->type_name("REF");
  AddClearableFlag(command, "--patch-file", options.patch_file,
                   "Strategic merge patch for the Deployment; \"\" removes it")
      ->type_name("FILE");
  AddDurationFlag(
      command, "--ttl",
      [&ttl = options.ttl](absl::Duration value) { ttl = value; },
      "Delete the variant after this duration; 0 disables expiration");
  AddWriteFlags(command, options.write);
}

struct VariantRestartOptions {
  VariantRef variant;
  WriteOptions write;
};

absl::Status RunVariantRestart(const GlobalOptions& global,
                               const VariantRestartOptions& options) {
  auto request = MakeVariantRequest<v1::PutVariantRequest>(
      global, options.variant, options.write);
  request.set_restart(true);
  return PutVariantAndWait(global, options.variant, options.write, request);
}

void AddVariantRestartCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunVariantRestart,
      {.name = "restart",
       .summary = "Replace a variant's pods with a rolling update",
       .example = "variant restart shop eu --wait"});
  AddVariantArguments(command, options.variant);
  AddWriteFlags(command, options.write);
}

struct VariantPromoteOptions {
  VariantRef variant;
  bool force = false;
  bool remove_others = false;
  WriteOptions write;
};

absl::Status RunVariantPromote(const GlobalOptions& global,
                               const VariantPromoteOptions& options) {
  auto request = MakeVariantRequest<v1::PromoteVariantRequest>(
      global, options.variant, options.write);
  request.set_force(options.force);
  request.set_remove_others(options.remove_others);
  const client::Client client = MakeClient(global);
  ASSIGN_OR_RETURN(const v1::Mutation mutation, client.PromoteVariant(request));
  PrintLine(absl::StrCat(FormatVariantName(options.variant), " promoted",
                         GetDryRunSuffix(options.write.dry_run)));
  for (const std::string& note : mutation.notes()) PrintLine(note);
  if (PrintChildDiffs(mutation.diff())) return MakeAlreadyReportedError();
  return WaitForWrites(client,
                       {MakeMutationTarget(global, options.variant.mutation,
                                           mutation.revision())},
                       options.write);
}

void AddVariantPromoteCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunVariantPromote,
      {.name = "promote",
       .summary =
           "Merge a variant into the base, which rolls out to every variant",
       .example = "variant promote shop canary --wait"});
  AddVariantArguments(command, options.variant);
  command.add_flag("--force", options.force,
                   "Promote even if every variant gains a Secret, volume or "
                   "ServiceAccount of this one");
  command.add_flag("--remove-others", options.remove_others,
                   "Remove every other variant, and the matrix");
  AddWriteFlags(command, options.write);
}

struct VariantRemoveOptions {
  VariantRef variant;
  bool ignore_missing = false;
  WriteOptions write;
};

absl::Status RunVariantRemove(const GlobalOptions& global,
                              const VariantRemoveOptions& options) {
  auto request = MakeVariantRequest<v1::DeleteVariantRequest>(
      global, options.variant, options.write);
  request.set_allow_missing(options.ignore_missing);
  if (options.write.wait) request.set_wait(v1::WAIT_APPLIED);
  ASSIGN_OR_RETURN(
      const v1::VariantChange change,
      MakeClient(global, options.write.timeout).DeleteVariant(request));
  return PrintVariantChange(options.variant, options.write, change);
}

void AddVariantRemoveCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunVariantRemove, {.name = "rm",
                         .summary = "Remove a variant and its Deployment",
                         .example = "variant rm shop eu"});
  AddVariantArguments(command, options.variant);
  command.add_flag("--ignore-missing", options.ignore_missing,
                   "Succeed if the variant does not exist");
  AddWriteFlags(command, options.write,
                "Wait until the variant's Deployment is deleted");
}

}  // namespace

void AddVariantCommand(CommandGroup& parent) {
  CommandGroup group =
      parent.AddGroup({.name = "variant",
                       .summary = "Manage the variants of a Mutation",
                       .example = "variant set shop eu --env REGION=eu"});
  AddVariantSetCommand(group);
  AddVariantRestartCommand(group);
  AddVariantPromoteCommand(group);
  AddVariantRemoveCommand(group);
}

}  // namespace mutant::cli

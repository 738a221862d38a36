// `mutantctl get`

#include <iostream>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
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
#include "manifest/yaml/writer.h"

namespace mutant::cli {
namespace {

struct GetOptions {
  ResourceRef resource;
  bool all_namespaces = false;
  std::string selector;
  bool watch = false;
  // "yaml", "json", or empty for a table.
  std::string output_format;
};

Json ExportManifest(const v1::Resource& resource) {
  Json manifest = ConvertMessageToJson(resource.manifest()).value_or(Json());
  // The UID is the store's; kubectl would interpret it as the UID of the
  // Kubernetes object.
  SetOrErase(manifest["metadata"], "uid", nullptr);
  return manifest;
}

void PrintManifest(const Json& value, std::string_view format) {
  std::cout << (format == "json" ? PrintIndentedJson(value) : PrintYaml(value))
            << std::flush;
}

class ResourceTable {
 public:
  explicit ResourceTable(bool with_namespace)
      : with_namespace_(with_namespace) {}

  void AddResource(const v1::Resource& resource) {
    std::vector<std::string> headings;
    std::vector<std::string> values;
    const auto add_cell = [&](std::string heading, const std::string& value) {
      headings.push_back(std::move(heading));
      values.push_back(value.empty() ? "<none>" : value);
    };
    if (with_namespace_) add_cell("NAMESPACE", resource.namespace_());
    add_cell("NAME", resource.name());
    for (const v1::Column& column : resource.columns())
      add_cell(absl::AsciiStrToUpper(column.name()), column.value());
    add_cell("STATUS", resource.progress().reason());
    add_cell("AGE", FormatAge(GetStringAt(ExportManifest(resource),
                                          {"metadata", "creationTimestamp"})));
    if (!std::exchange(header_added_, true)) table_.AddRow(std::move(headings));
    table_.AddRow(std::move(values));
  }

  void Flush() { table_.Flush(); }

 private:
  const bool with_namespace_;
  bool header_added_ = false;
  Table table_;
};

// Returns a ListRequest or a WatchRequest for the selected resources.
template <typename Request>
Request MakeCollectionRequest(const GlobalOptions& global,
                              const GetOptions& options) {
  auto request = MakeRequest<Request>(global, options.resource);
  request.set_namespace_(
      options.all_namespaces ? "" : global.GetNamespaceOrDefault());
  request.set_label_selector(options.selector);
  return request;
}

absl::Status WatchResources(const GlobalOptions& global,
                            const GetOptions& options) {
  const auto request = MakeCollectionRequest<v1::WatchRequest>(global, options);
  ResourceTable table(options.all_namespaces);
  std::set<std::pair<std::string, std::string>> printed_keys;
  bool synced = false;
  return MakeClient(global).Watch(request, [&](const v1::WatchResponse& event) {
    const v1::Resource& resource = event.resource();
    const std::pair key = {resource.namespace_(), resource.name()};
    synced |= event.type() == v1::EVENT_TYPE_SYNCED;
    if (event.type() == v1::EVENT_TYPE_PUT) printed_keys.insert(key);
    if (event.type() == v1::EVENT_TYPE_PUT ||
        (event.type() == v1::EVENT_TYPE_DELETE &&
         printed_keys.erase(key) > 0)) {
      if (options.output_format == "yaml") std::cout << "---\n";
      options.output_format.empty()
          ? table.AddResource(resource)
          : PrintManifest(ExportManifest(resource), options.output_format);
    }
    if (synced) table.Flush();
    return std::cout.good();
  });
}

absl::StatusOr<std::vector<v1::Resource>> FetchResources(
    const GlobalOptions& global, const GetOptions& options) {
  const client::Client client = MakeClient(global);
  if (options.resource.name.empty())
    return client.List(MakeCollectionRequest<v1::ListRequest>(global, options));
  ASSIGN_OR_RETURN(
      v1::Resource resource,
      client.Get(MakeRequest<v1::GetRequest>(global, options.resource)));
  return std::vector<v1::Resource>{std::move(resource)};
}

absl::Status RunGet(const GlobalOptions& global, const GetOptions& options) {
  if (!options.resource.name.empty() &&
      (options.all_namespaces || !options.selector.empty())) {
    return absl::InvalidArgumentError(
        "NAME cannot be combined with --all-namespaces or --selector");
  }
  if (options.watch) return WatchResources(global, options);
  ASSIGN_OR_RETURN(const std::vector<v1::Resource> resources,
                   FetchResources(global, options));
  if (options.output_format.empty()) {
    ResourceTable table(options.all_namespaces);
    for (const v1::Resource& resource : resources) table.AddResource(resource);
    table.Flush();
    if (resources.empty())
      std::cerr << "No resources found"
                << (options.all_namespaces
                        ? ""
                        : " in namespace " + global.GetNamespaceOrDefault())
                << ".\n";
    return absl::OkStatus();
  }
  Json list = {
      {"apiVersion", "v1"}, {"kind", "List"}, {"items", Json::array()}};
  for (const v1::Resource& resource : resources)
    list["items"].push_back(ExportManifest(resource));
  PrintManifest(options.resource.name.empty() ? list : list["items"][0],
                options.output_format);
  return absl::OkStatus();
}

}  // namespace

void AddGetCommand(CommandGroup& parent) {
  auto [command, options] =
      parent.AddCommand(RunGet, {.name = "get",
                                 .summary = "List resources, or show one",
                                 .example = "get mut -A -l team=shop"});
  AddKindAndNameArguments(command, options.resource,
                          NameRequirement::kOptional);
  command.add_flag("-A,--all-namespaces", options.all_namespaces,
                   "List resources in all namespaces");
  command
      .add_option("-l,--selector", options.selector, "Filter by label selector")
      ->type_name("SELECTOR");
  command.add_flag("-w,--watch", options.watch, "Watch for changes");
  command
      .add_option("-o,--output", options.output_format,
                  "Print manifests instead of a table")
      ->check(CLI::IsMember({"yaml", "json"}));
}

}  // namespace mutant::cli

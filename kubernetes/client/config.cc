#include "kubernetes/client/config.h"

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/http/url.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"

namespace mutant::kube {
namespace {

// A cluster, user or context entry, and the directory of its kubeconfig file.
struct KubeconfigEntry {
  Json fields;
  std::filesystem::path directory;

  std::string GetString(std::string_view key) const {
    return GetStringAt(fields, {key});
  }
  std::string GetPath(std::string_view key) const {
    return GetString(key).empty() ? "" : (directory / GetString(key)).string();
  }

  // Returns the decoded field `key`-data if set, else the path in field `key`.
  absl::StatusOr<CredentialSource> GetDataOrFile(const std::string& key) const {
    CredentialSource source;
    if (!absl::Base64Unescape(GetString(key + "-data"), &source.value)) {
      return absl::InvalidArgumentError(
          absl::StrCat(key, "-data is not base64"));
    }
    if (source.value.empty()) source.file = GetPath(key);
    return source;
  }
};

// Merged kubeconfig files. The first definition of a name takes precedence.
class Kubeconfig {
 public:
  void MergeFile(const Json& file, const std::string& path) {
    if (current_context_.empty())
      current_context_ = GetStringAt(file, {"current-context"});
    for (const std::string section : {"cluster", "user", "context"}) {
      for (const Json& item : GetListAt(file, {section + "s"})) {
        entries_.try_emplace({section, GetStringAt(item, {"name"})},
                             GetValueAt(item, {section}),
                             std::filesystem::absolute(path).parent_path());
      }
    }
  }

  const std::string& current_context() const { return current_context_; }

  absl::StatusOr<KubeconfigEntry> FindEntry(const std::string& section,
                                            const std::string& name) const {
    const auto it = entries_.find({section, name});
    if (it == entries_.end())
      return absl::InvalidArgumentError(
          absl::StrCat("there is no ", section, " named ", QuoteString(name)));
    return it->second;
  }

 private:
  std::string current_context_;
  std::map<std::pair<std::string, std::string>, KubeconfigEntry> entries_;
};

absl::StatusOr<Config> ReadCluster(const KubeconfigEntry& cluster) {
  Config config = {
      std::string(absl::StripSuffix(cluster.GetString("server"), "/"))};
  if (config.server.empty())
    return absl::InvalidArgumentError("the cluster has no server");
  if (!absl::StrContains(config.server, "://"))
    config.server = "https://" + config.server;
  ASSIGN_OR_RETURN(const CredentialSource ca_certificate,
                   cluster.GetDataOrFile("certificate-authority"));
  ASSIGN_OR_RETURN(config.transport.ca_certificate,
                   ca_certificate.file.empty() ? ca_certificate.value
                                               : ReadFile(ca_certificate.file));
  config.transport.insecure_skip_verify =
      GetBoolAt(cluster.fields, {"insecure-skip-tls-verify"});
  config.transport.server_name = cluster.GetString("tls-server-name");
  config.transport.proxy_url = cluster.GetString("proxy-url");
  return config;
}

ExecPlugin ReadExecPlugin(const KubeconfigEntry& exec,
                          const KubeconfigEntry& cluster,
                          const Config& config) {
  Command command = {{absl::StrContains(exec.GetString("command"), '/')
                          ? exec.GetPath("command")
                          : exec.GetString("command")}};
  for (const Json& argument : GetListAt(exec.fields, {"args"}))
    command.arguments.push_back(GetStringAt(argument, {}));
  for (const Json& variable : GetListAt(exec.fields, {"env"})) {
    command.environment[GetStringAt(variable, {"name"})] =
        GetStringAt(variable, {"value"});
  }
  Json exec_info = {{"apiVersion", exec.GetString("apiVersion")},
                    {"kind", "ExecCredential"},
                    {"spec", {{"interactive", false}}}};
  if (GetBoolAt(exec.fields, {"provideClusterInfo"})) {
    Json& cluster_info = exec_info["spec"]["cluster"];
    for (const char* key : {"server", "tls-server-name",
                            "insecure-skip-tls-verify", "proxy-url"}) {
      SetOrErase(cluster_info, key, GetValueAt(cluster.fields, {key}));
    }
    cluster_info["certificate-authority-data"] =
        absl::Base64Escape(config.transport.ca_certificate);
    cluster_info["config"] = GetValueAt(
        FindElementByField(GetValueAt(cluster.fields, {"extensions"}), "name",
                           "client.authentication.k8s.io/exec"),
        {"extension"});
  }
  command.environment["KUBERNETES_EXEC_INFO"] = PrintJson(exec_info);
  return {std::move(command), exec.GetString("installHint")};
}

absl::Status ReadUser(const KubeconfigEntry& user,
                      const KubeconfigEntry& cluster, Config& config) {
  if (!GetValueAt(user.fields, {"auth-provider"}).is_null()) {
    return absl::InvalidArgumentError(
        "auth-provider is not supported; use that provider's exec plugin");
  }
  config.token = {user.GetString("token"), user.GetPath("tokenFile")};
  ASSIGN_OR_RETURN(config.client_certificate,
                   user.GetDataOrFile("client-certificate"));
  ASSIGN_OR_RETURN(config.client_key, user.GetDataOrFile("client-key"));
  if (const Json& exec = GetValueAt(user.fields, {"exec"}); !exec.is_null()) {
    config.exec = ReadExecPlugin({exec, user.directory}, cluster, config);
  }
  const auto add_header = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      config.headers.push_back(
          absl::StrCat(name, ": ", ReplaceControlCharacters(value)));
  };
  if (!user.GetString("username").empty()) {
    add_header("Authorization",
               "Basic " + absl::Base64Escape(user.GetString("username") + ":" +
                                             user.GetString("password")));
  }
  add_header("Impersonate-User", user.GetString("as"));
  add_header("Impersonate-Uid", user.GetString("as-uid"));
  for (const Json& group : GetListAt(user.fields, {"as-groups"}))
    add_header("Impersonate-Group", GetStringAt(group, {}));
  for (const auto& extra : GetValueAt(user.fields, {"as-user-extra"}).items()) {
    for (const Json& value : extra.value())
      add_header("Impersonate-Extra-" + http::UrlEscape(extra.key()),
                 GetStringAt(value, {}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Config> ReadContext(const Kubeconfig& kubeconfig,
                                   const std::string& name) {
  if (name.empty())
    return absl::InvalidArgumentError(
        "current-context is not set; select a context with --context");
  ASSIGN_OR_RETURN(const KubeconfigEntry context,
                   kubeconfig.FindEntry("context", name));
  ASSIGN_OR_RETURN(
      const KubeconfigEntry cluster,
      kubeconfig.FindEntry("cluster", context.GetString("cluster")));
  ASSIGN_OR_RETURN(Config config, ReadCluster(cluster));
  // As in kubectl, credentials are never sent without TLS.
  if (config.server.starts_with("https://") &&
      !context.GetString("user").empty()) {
    ASSIGN_OR_RETURN(const KubeconfigEntry user,
                     kubeconfig.FindEntry("user", context.GetString("user")));
    RETURN_IF_ERROR(ReadUser(user, cluster, config));
  }
  return config;
}

absl::StatusOr<std::optional<Config>> LoadInClusterConfig(
    const ConfigLoadingRules& rules) {
  const std::string& host = rules.service_host;
  if (host.empty() || rules.service_port.empty()) return std::nullopt;
  Config config = {absl::StrCat(
      "https://", absl::StrContains(host, ':') ? "[" + host + "]" : host, ":",
      rules.service_port)};
  config.token.file = rules.service_account_directory + "/token";
  auto ca_certificate = ReadFile(rules.service_account_directory + "/ca.crt");
  if (!ca_certificate.ok()) {
    return WithContext(
        "this Pod has no ServiceAccount token; mount one, or pass --kubeconfig "
        "or --offline",
        ca_certificate.status());
  }
  config.transport.ca_certificate = *std::move(ca_certificate);
  return config;
}

}  // namespace

ConfigLoadingRules ConfigLoadingRules::FromEnvironment(
    std::string kubeconfig_flag, std::string context_flag) {
  return {std::move(kubeconfig_flag),
          std::move(context_flag),
          GetEnvironmentVariable("KUBECONFIG"),
          GetEnvironmentVariable("HOME"),
          GetEnvironmentVariable("KUBERNETES_SERVICE_HOST"),
          GetEnvironmentVariable("KUBERNETES_SERVICE_PORT")};
}

absl::StatusOr<std::optional<Config>> LoadConfig(
    const ConfigLoadingRules& rules) {
  std::vector<std::string> paths =
      absl::StrSplit(rules.kubeconfig_env, ':', absl::SkipEmpty());
  if (paths.empty()) paths = {rules.home_directory + "/.kube/config"};
  if (!rules.kubeconfig_flag.empty()) paths = {rules.kubeconfig_flag};

  Kubeconfig kubeconfig;
  for (const std::string& path : paths) {
    const absl::StatusOr<Json> file = ReadYamlFile(path);
    if (absl::IsNotFound(file.status()) && rules.kubeconfig_flag.empty())
      continue;
    if (!file.ok()) return WithContext("kubeconfig", file.status());
    kubeconfig.MergeFile(*file, path);
  }
  const std::string& context = rules.context_flag.empty()
                                   ? kubeconfig.current_context()
                                   : rules.context_flag;
  if (context.empty() && rules.kubeconfig_flag.empty())
    return LoadInClusterConfig(rules);
  absl::StatusOr<Config> config = ReadContext(kubeconfig, context);
  if (!config.ok())
    return WithContext(absl::StrCat("kubeconfig ", absl::StrJoin(paths, ":")),
                       config.status());
  return *std::move(config);
}

}  // namespace mutant::kube

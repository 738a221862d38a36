#include "server/clients/oci/docker_config.h"

#include <fnmatch.h>

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "re2/re2.h"

namespace mutant::oci {
namespace {

// Returns a key of `auths` as HOST or HOST/PATH, without its scheme and API
// version.
std::string NormalizeKey(std::string_view key) {
  static const LazyRE2 kKeyPattern = {
      "(?:https?://)?([^/]*)(?:/v[12](?:/|$)|/)?(.*?)/?"};
  std::string host;
  std::string path;
  RE2::FullMatch(key, *kKeyPattern, &host, &path);
  if (host == "index.docker.io" || host == "registry-1.docker.io")
    host = "docker.io";
  return path.empty() ? host : absl::StrCat(host, "/", path);
}

// Splits at the first `separator`. Without one, the second part is empty.
std::pair<std::string_view, std::string_view> SplitOnce(std::string_view text,
                                                        char separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

// A wildcard matches within one label of the host name, and never a port.
bool MatchesRegistry(std::string_view pattern, std::string_view registry) {
  if (pattern == registry) return true;
  const auto convert_to_path = [](std::string_view host) {
    return absl::StrReplaceAll(host, {{".", "/"}});
  };
  const auto [host_pattern, expected_port] = SplitOnce(pattern, ':');
  const auto [host, port] = SplitOnce(registry, ':');
  return port == expected_port &&
         fnmatch(convert_to_path(host_pattern).c_str(),
                 convert_to_path(host).c_str(), FNM_PATHNAME) == 0;
}

bool MatchesImage(std::string_view normalized_key,
                  const ImageReference& image) {
  const auto [registry_pattern, path] = SplitOnce(normalized_key, '/');
  return MatchesRegistry(registry_pattern, image.registry) &&
         image.path.starts_with(path);
}

// Entries by normalized key, in descending order, which puts a longer path
// before its prefix and a host name before a wildcard.
using MatchingEntries = std::multimap<std::string, Json, std::greater<>>;

void AddMatchingEntries(const Json& entries, const ImageReference& image,
                        MatchingEntries& matches) {
  for (const auto& item : entries.items()) {
    if (std::string key = NormalizeKey(item.key()); MatchesImage(key, image))
      matches.emplace(std::move(key), item.value());
  }
}

std::vector<RegistryCredentials> FindCredentialsInConfigs(
    const std::vector<Json>& configs, const ImageReference& image) {
  MatchingEntries matches;
  for (const Json& config : configs)
    AddMatchingEntries(
        config.contains("auths") ? GetValueAt(config, {"auths"}) : config,
        image, matches);
  std::vector<RegistryCredentials> found;
  for (const auto& [key, entry] : matches) {
    RegistryCredentials credentials = {GetStringAt(entry, {"username"}),
                                       GetStringAt(entry, {"password"}),
                                       GetStringAt(entry, {"identitytoken"})};
    if (std::string decoded_auth;
        absl::Base64Unescape(GetStringAt(entry, {"auth"}), &decoded_auth) &&
        !decoded_auth.empty()) {
      std::tie(credentials.username, credentials.password) =
          SplitOnce(decoded_auth, ':');
    }
    if (!credentials.username.empty() || !credentials.identity_token.empty())
      found.push_back(std::move(credentials));
  }
  return found;
}

absl::StatusOr<std::optional<RegistryCredentials>> RunCredentialHelper(
    const std::string& helper, const ImageReference& image) {
  const std::string program = "docker-credential-" + helper;
  ASSIGN_OR_RETURN(const std::unique_ptr<Process> process,
                   Process::Start({{program, "get"},
                                   {},
                                   image.registry == "docker.io"
                                       ? "https://index.docker.io/v1/"
                                       : image.registry}));
  const std::optional<int> exit_code = process->Wait(absl::Seconds(20));
  if (exit_code != 0) {
    if (absl::StrContains(process->ReadStdout(), "credentials not found"))
      return std::nullopt;
    return absl::UnauthenticatedError(absl::StrCat(
        program, exit_code.has_value() ? " failed: " : " timed out after 20s: ",
        TruncateString(absl::StripAsciiWhitespace(process->ReadStderr()),
                       300)));
  }
  const Json helper_output = ParseJson(process->ReadStdout()).value_or(Json());
  if (GetStringAt(helper_output, {"Username"}) == "<token>")
    return RegistryCredentials{"", "", GetStringAt(helper_output, {"Secret"})};
  return RegistryCredentials{GetStringAt(helper_output, {"Username"}),
                             GetStringAt(helper_output, {"Secret"})};
}

absl::StatusOr<std::vector<RegistryCredentials>> FindOperatorCredentials(
    const ImageReference& image, const std::string& config_file) {
  ASSIGN_OR_RETURN(const std::string config_text, ReadFile(config_file));
  // Discard the parse error, which could quote credentials from the file.
  const Json config = ParseJsonOrNull(config_text);
  if (!config.is_object())
    return absl::FailedPreconditionError(
        config_file + " is not a valid Docker config: expected a JSON object");
  MatchingEntries helpers;
  AddMatchingEntries(GetValueAt(config, {"credHelpers"}), image, helpers);
  const std::string& helper = helpers.empty()
                                  ? GetStringAt(config, {"credsStore"})
                                  : GetStringAt(helpers.begin()->second, {});
  if (helper.empty())
    return FindCredentialsInConfigs(std::vector<Json>(1, config), image);
  ASSIGN_OR_RETURN(const std::optional<RegistryCredentials> credentials,
                   RunCredentialHelper(helper, image));
  return credentials.has_value() ? std::vector{*credentials}
                                 : std::vector<RegistryCredentials>();
}

}  // namespace

absl::StatusOr<std::vector<RegistryCredentials>> FindRegistryCredentials(
    const ImageReference& image, const std::vector<std::string>& pull_secrets,
    const OperatorCredentials& operator_credentials) {
  std::vector<RegistryCredentials> found = FindCredentialsInConfigs(
      pull_secrets | std::views::transform(ParseJsonOrNull) |
          std::ranges::to<std::vector>(),
      image);
  if (!operator_credentials.allowed_registries.contains(image.registry))
    return found;
  absl::StatusOr<std::vector<RegistryCredentials>> fallback =
      FindOperatorCredentials(image, operator_credentials.config_file);
  if (found.empty()) return fallback;
  found.append_range(fallback.value_or(std::vector<RegistryCredentials>()));
  return found;
}

}  // namespace mutant::oci

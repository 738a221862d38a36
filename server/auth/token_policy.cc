#include "server/auth/token_policy.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/image.h"
#include "manifest/json/json.h"
#include "re2/re2.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::auth {
namespace {

using planner::mutation::TokenPolicy;

absl::Status MakeTokenPolicyError(std::string_view field,
                                  std::string_view operation) {
  return FieldError(field, absl::StrCat("a resource token may not ", operation),
                    absl::StatusCode::kPermissionDenied);
}

int64_t CountPods(const Json& body) {
  int64_t pod_count = 0;
  for (const Json& variant : GetListAt(body, {"spec", "variants"}))
    pod_count += GetIntAt(variant, {"instances"});
  return pod_count;
}

// Returns the names of the base's environment variables that use valueFrom.
std::set<std::string> CollectValueFromNames(const Json& body) {
  std::set<std::string> names;
  for (const char* list_field : planner::kContainerLists) {
    for (const Json& container : GetListAt(
             body,
             {"spec", "deployment", "spec", "template", "spec", list_field})) {
      for (const Json& entry : GetListAt(container, {"env"})) {
        if (!GetValueAt(entry, {"valueFrom"}).is_null())
          names.insert(GetStringAt(entry, {"name"}));
      }
    }
  }
  return names;
}

// Whether a common loader, runtime or HTTP client reads the variable `name` to
// load code, or to select the proxy, resolver or trust store for all traffic.
bool IsPrivilegedVariable(std::string_view name) {
  static const LazyRE2 kPattern = {
      "(?i)"
      // Dynamic loader, libc and shells.
      "LD_.*|GLIBC_TUNABLES|GCONV_PATH|LOCPATH|NLSPATH|PATH|HOME|XDG_CONFIG_"
      "HOME|"
      "SHELL|BASH_ENV|BASH_FUNC_.*|SHELLOPTS|PS4|PROMPT_COMMAND|ZDOTDIR|"
      // Language runtimes.
      "NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED)|NPM_CONFIG_.*"
      "|BUN_OPTIONS|"
      "PYTHON(PATH|HOME|STARTUP|USERBASE|WARNINGS|BREAKPOINT|PLATLIBDIR|"
      "HTTPSVERIFY)|GUNICORN_CMD_ARGS|"
      ".*JAVA.*_OPT(S|IONS)|JAVA_HOME|JVM_OPTS|CATALINA_OPTS|CLASSPATH|"
      "RUBY(OPT|LIB)|GEM_(HOME|PATH)|BUNDLE_GEMFILE|PERL5?(OPT|LIB|DB)|PHPRC|"
      "PHP_INI_SCAN_DIR|"
      "LUA_(INIT|C?PATH).*|ERL_([AZ]?FLAGS|LIBS)|ELIXIR_ERL_OPTIONS|"
      "DOTNET_(STARTUP_HOOKS|ADDITIONAL_DEPS)|CORE?(CLR)?_(ENABLE_PROFILING|"
      "PROFILER.*)|ASPNETCORE_HOSTINGSTARTUPASSEMBLIES|"
      "OPENSSL_(CONF|ENGINES|MODULES)|GIT_(SSH.*|CONFIG.*|EXEC_PATH)|"
      // Proxies, name resolution and trust.
      "(HTTPS?|ALL|NO|FTP|GRPC|SOCKS|WSS?)_PROXY|GLOBAL_AGENT_.*|HOSTALIASES|"
      "LOCALDOMAIN|RES_OPTIONS|"
      "SSL_CERT_(FILE|DIR)|(CURL|REQUESTS|AWS)_CA_BUNDLE|GRPC_DEFAULT_SSL_"
      "ROOTS_FILE_PATH|SSLKEYLOGFILE|"
      "KUBERNETES_SERVICE_(HOST|PORT)|AWS_ENDPOINT_URL.*"};
  return RE2::FullMatch(name, *kPattern);
}

bool MayTokenSetField(std::string_view name) {
  return std::ranges::any_of(planner::mutation::kVariantFields,
                             [&](const planner::mutation::VariantField& field) {
                               return field.name == name && field.token_may_set;
                             });
}

// A resource token cannot create, change or remove a variant that has a field
// outside the allowlist, or an image outside `policy`.
absl::Status CheckVariantEditable(const Json& variant,
                                  const TokenPolicy& policy) {
  for (const auto& field : variant.items()) {
    if (!MayTokenSetField(field.key()))
      return MakeTokenPolicyError(
          FieldPath("variant", field.key()),
          absl::StrCat("set a ", field.key(),
                       ", or change or remove a variant that has one"));
  }
  const std::string& image_text = GetStringAt(variant, {"image"});
  if (image_text.empty()) return absl::OkStatus();
  const absl::StatusOr<ImageReference> image =
      ImageReference::Parse(image_text);
  if (image.ok() && policy.repositories.contains(image->GetRepository()))
    return absl::OkStatus();
  return MakeTokenPolicyError(
      "variant.image",
      absl::StrCat(
          "set, change or remove a variant with the image ",
          QuoteString(image_text),
          ", because spec.tokenPolicy.images does not list its repository"));
}

absl::Status CheckEnv(const Json& before, const Json& after,
                      const TokenPolicy& policy,
                      const std::set<std::string>& value_from_names) {
  for (const Json* env : {&after, &before}) {
    for (const auto& item : env->items()) {
      const std::string& name = item.key();
      if (GetValueAt(before, {name}) == GetValueAt(after, {name})) continue;
      const std::string field = FieldPath("variant.env", name);
      if (policy.env.has_value() && !policy.env->contains(name))
        return MakeTokenPolicyError(
            field, "change a variable that spec.tokenPolicy.env does not list");
      if (!policy.env.has_value() && after.contains(name) &&
          IsPrivilegedVariable(name))
        return MakeTokenPolicyError(
            field,
            "set a variable that loads code or redirects traffic, unless "
            "spec.tokenPolicy.env lists it");
      // A reference such as $(PASSWORD) could expose a secret to the caller.
      if (absl::StrContains(GetStringAt(after, {name}), "$("))
        return MakeTokenPolicyError(field, "set a value that contains \"$(\"");
      if (value_from_names.contains(name))
        return MakeTokenPolicyError(
            field, "set or unset a variable that the base sets with valueFrom");
    }
  }
  return absl::OkStatus();
}

// For a duplicate label, the first variant is used.
std::map<std::string_view, const Json*> IndexVariantsByLabel(const Json& body) {
  std::map<std::string_view, const Json*> variants;
  for (const Json& variant : GetListAt(body, {"spec", "variants"}))
    variants.emplace(GetStringAt(variant, {"label"}), &variant);
  return variants;
}

}  // namespace

absl::Status CheckTokenPolicy(const Json& before, const Json& after) {
  ASSIGN_OR_RETURN(const TokenPolicy policy,
                   planner::mutation::ParseTokenPolicy(
                       Field(before)["spec"]["tokenPolicy"]));
  if (const int64_t pod_count = CountPods(after);
      pod_count > policy.max_instances && pod_count > CountPods(before)) {
    return MakeTokenPolicyError(
        "variant.instances",
        absl::StrCat("exceed the limit of ", policy.max_instances,
                     " pods in total, got ", pod_count,
                     " over all variants; spec.tokenPolicy.maxInstances sets "
                     "the limit"));
  }
  const std::set<std::string> value_from_names = CollectValueFromNames(before);
  std::map<std::string_view, const Json*> removed =
      IndexVariantsByLabel(before);
  const Json null_variant;
  for (const auto& [label, variant] : IndexVariantsByLabel(after)) {
    const auto entry = removed.extract(label);
    const Json& old_variant = entry ? *entry.mapped() : null_variant;
    if (old_variant == *variant) continue;
    RETURN_IF_ERROR(CheckVariantEditable(old_variant, policy));
    RETURN_IF_ERROR(CheckVariantEditable(*variant, policy));
    RETURN_IF_ERROR(CheckEnv(GetValueAt(old_variant, {"env"}),
                             GetValueAt(*variant, {"env"}), policy,
                             value_from_names));
  }
  for (const auto& [label, variant] : removed)
    RETURN_IF_ERROR(CheckVariantEditable(*variant, policy));
  return absl::OkStatus();
}

}  // namespace mutant::auth

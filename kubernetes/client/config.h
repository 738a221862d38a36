// Loads the API server's address and credentials by kubectl's rules.

#ifndef KUBERNETES_CLIENT_CONFIG_H_
#define KUBERNETES_CLIENT_CONFIG_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/http/transport.h"
#include "base/process.h"

namespace mutant::kube {

// A credential: an inline value, or the path of a file that may be rotated.
struct CredentialSource {
  std::string value = {};
  std::string file = {};
};

// A program that prints an ExecCredential, as EKS and GKE use.
struct ExecPlugin {
  Command command;
  std::string install_hint;
};

struct Config {
  // The URL, without a trailing slash.
  std::string server;
  // Excludes the client certificate and key, which CredentialProvider adds.
  http::TransportConfig transport = {};
  CredentialSource token = {};
  CredentialSource client_certificate = {};
  CredentialSource client_key = {};
  std::optional<ExecPlugin> exec = {};
  // Headers for impersonation and basic authentication.
  std::vector<std::string> headers = {};
};

// The inputs of LoadConfig. FromEnvironment takes the two flags as arguments
// and reads the next four fields from environment variables.
struct ConfigLoadingRules {
  std::string kubeconfig_flag = {};
  std::string context_flag = {};
  std::string kubeconfig_env = {};
  std::string home_directory = {};
  std::string service_host = {};
  std::string service_port = {};
  std::string service_account_directory =
      "/var/run/secrets/kubernetes.io/serviceaccount";

  static ConfigLoadingRules FromEnvironment(std::string kubeconfig_flag,
                                            std::string context_flag);
};

// Tries --kubeconfig, $KUBECONFIG, ~/.kube/config and then the in-cluster
// ServiceAccount. Returns nullopt if no cluster is configured, and an error if
// the configuration is invalid.
absl::StatusOr<std::optional<Config>> LoadConfig(
    const ConfigLoadingRules& rules);

}  // namespace mutant::kube

#endif  // KUBERNETES_CLIENT_CONFIG_H_

// Looks up registry credentials in Docker config.json content.

#ifndef SERVER_CLIENTS_OCI_DOCKER_CONFIG_H_
#define SERVER_CLIENTS_OCI_DOCKER_CONFIG_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/image.h"

namespace mutant::oci {

struct RegistryCredentials {
  std::string username;
  std::string password;
  // An OAuth refresh token, used instead of `username` and `password`.
  std::string identity_token = {};
};

// The registry credentials of the operator who runs mutantd.
struct OperatorCredentials {
  // The only registries that these credentials are used for, because any user
  // who can write a KCD chooses its registry.
  std::set<std::string> allowed_registries = {};
  // Path of a Docker config.json. It is read again for each authentication.
  std::string config_file = {};
};

// Returns the credentials to try for `image`, in the kubelet's order: every
// matching entry of `pull_secrets`, most specific key first, and then those of
// the operator's config file or credential helper. A credential helper named in
// a pull secret is never run. FAILED_PRECONDITION: the config file is not a
// JSON object. UNAUTHENTICATED: the credential helper failed or timed out.
absl::StatusOr<std::vector<RegistryCredentials>> FindRegistryCredentials(
    const ImageReference& image, const std::vector<std::string>& pull_secrets,
    const OperatorCredentials& operator_credentials);

}  // namespace mutant::oci

#endif  // SERVER_CLIENTS_OCI_DOCKER_CONFIG_H_

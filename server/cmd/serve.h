#ifndef SERVER_CMD_SERVE_H_
#define SERVER_CMD_SERVE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace mutant {

// The flags of `mutantd` with no subcommand.
struct ServeFlags {
  std::string data_directory;
  std::string listen = "127.0.0.1:50051";
  std::string http_listen = "127.0.0.1:9568";
  bool plaintext = false;
  std::string tls_certificate;
  std::string tls_key;
  std::string tls_client_ca;
  bool ha = false;
  std::vector<std::string> operator_registries;
  std::string kubeconfig;
  std::string context;
  bool offline = false;
  bool adopt_cluster = false;
  std::vector<std::string> namespaces;
  std::string git_tracking_label;
  std::string only_name;
  std::vector<std::string> kinds = {"Mutation", "MutantDeployment",
                                    "ControllerState"};
};

// Runs the API servers and the controller until SIGTERM or SIGINT.
absl::Status Serve(const ServeFlags& flags);

}  // namespace mutant

#endif  // SERVER_CMD_SERVE_H_

#ifndef TESTS_HARNESS_TEST_VAULT_H_
#define TESTS_HARNESS_TEST_VAULT_H_

#include <memory>
#include <string>
#include <vector>

#include "base/http/client.h"
#include "base/process.h"
#include "manifest/json/json.h"
#include "tests/harness/control_plane.h"

namespace mutant {

// A real `vault server -dev` on loopback, set up by examples/vault/set-up.sh
// for the UnlockNode "main" in `ns`.
class TestVault {
 public:
  TestVault(const ControlPlane& control_plane, const std::string& ns);

  const std::string& address() const { return address_; }
  const std::string& unseal_key() const { return unseal_key_; }

  // Returns the JSON response body regardless of the HTTP status. `path` is
  // relative to /v1/.
  Json SendRequest(const std::string& method, const std::string& path,
                   const Json& body = {}, const std::string& token = "root");

  // Starts recording requests, with their X-Vault-Namespace header.
  void EnableAuditLog();
  // Returns one entry for each response since EnableAuditLog.
  std::vector<Json> ReadAuditLog() const;

 private:
  TempDirectory temp_directory_;
  std::string address_;
  std::string unseal_key_;
  std::unique_ptr<Process> server_;
  http::Client http_client_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_TEST_VAULT_H_

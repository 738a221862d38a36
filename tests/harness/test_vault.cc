#include "tests/harness/test_vault.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/testing/commands.h"
#include "manifest/json/json.h"
#include "re2/re2.h"

namespace mutant {

TestVault::TestVault(const ControlPlane& control_plane, const std::string& ns) {
  const std::string listen_address = absl::StrCat("127.0.0.1:", FindFreePort());
  address_ = "http://" + listen_address;
  server_ = StartProcess(
      {{"vault", "server", "-dev", "-dev-root-token-id=root",
        "-dev-no-store-token", "-dev-listen-address=" + listen_address},
       {{"HOME", temp_directory_.path()}}});
  WaitUntil("Vault", [&] {
    return RE2::PartialMatch(server_->ReadStdout(), R"(Unseal Key: (\S+)\s)",
                             &unseal_key_);
  });
  SendRequest("POST", "sys/mounts/transit", {{"type", "transit"}});
  SendRequest("POST", "sys/auth/approle", {{"type", "approle"}});
  Command setup_command = control_plane.MakeKubectlCommand({"-n", ns});
  setup_command.arguments[0] = "examples/vault/set-up.sh";
  setup_command.environment.insert(
      {{"VAULT_ADDR", address_}, {"VAULT_TOKEN", "root"}});
  RunCommandOrThrow(setup_command);
}

Json TestVault::SendRequest(const std::string& method, const std::string& path,
                            const Json& body, const std::string& token) {
  return ParseJsonOrNull(
      ValueOrThrow(http_client_.Send({method,
                                      absl::StrCat(address_, "/v1/", path),
                                      {"X-Vault-Token: " + token},
                                      body.is_null() ? "" : PrintJson(body)}))
          .body);
}

void TestVault::EnableAuditLog() {
  SendRequest("PUT", "sys/config/auditing/request-headers/X-Vault-Namespace",
              {{"hmac", false}});
  SendRequest("PUT", "sys/audit/file",
              {{"type", "file"}, {"options", {{"file_path", "stdout"}}}});
}

std::vector<Json> TestVault::ReadAuditLog() const {
  std::vector<Json> entries;
  for (const std::string_view line :
       absl::StrSplit(server_->ReadStdout(), '\n')) {
    if (Json entry = ParseJsonOrNull(line);
        GetStringAt(entry, {"type"}) == "response")
      entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace mutant

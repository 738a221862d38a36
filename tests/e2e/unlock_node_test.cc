#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/e2e/fixture/published_schema.h"
#include "tests/harness/test_vault.h"

namespace mutant {
namespace {

class UnlockNodeTest : public ClusterTest {
 protected:
  void SetUp() override {
    unlock_node["spec"]["address"] = vault.address();
    StartDaemonViaProxy({"--kinds", "UnlockNode"});
  }

  Json GetStatus() const {
    return GetStoredManifest("main", "UnlockNode")["status"];
  }
  std::string GetStatusMessage() const {
    return GetStringAt(GetStatus(), {"message"});
  }
  int64_t GetLatestKeyVersion() {
    return GetIntAt(vault.SendRequest("GET", "transit/keys/main"),
                    {"data", "latest_version"});
  }
  std::vector<std::string> ListAccessors(const std::string& role) {
    return GetStringListAt(
        vault.SendRequest("GET",
                          "auth/approle/role/" + role + "/secret-id?list=true"),
        {"data", "keys"});
  }

  // Logs in with the credential in the Secret of `role`. Returns the token, or
  // "" if the login fails.
  std::string LogIn(const std::string& role) {
    const Json login_request = {
        {"role_id", GetSecretValue("main-" + role, "role-id")},
        {"secret_id", GetSecretValue("main-" + role, "secret-id")}};
    return GetStringAt(
        vault.SendRequest("POST", "auth/approle/login", login_request, ""),
        {"auth", "client_token"});
  }

  void DestroySecretId(const std::string& role) {
    ASSERT_EQ(vault.SendRequest(
                  "POST", "auth/approle/role/" + role + "/secret-id/destroy",
                  {{"secret_id", GetSecretValue("main-" + role, "secret-id")}}),
              nullptr);
  }
  int64_t CountRefusedLogins() const {
    return std::ranges::count_if(vault.ReadAuditLog(), [](const Json& entry) {
      return GetStringAt(entry, {"request", "path"}) == "auth/approle/login" &&
             GetStringAt(entry, {"response", "auth", "client_token"}).empty();
    });
  }
  void SetRotatorSecretValue(const std::string& key, const std::string& value) {
    RunKubectl({"patch", "secret", "main-rotator", "-p",
                PrintJson({{"stringData", {{key, value}}}})});
  }
  void WaitForRotatorRenewals(int renewal_count) {
    for (int i = 0; i < renewal_count; ++i) {
      const std::string secret_id = GetSecretValue("main-rotator", "secret-id");
      ASSERT_WAIT_UNTIL(GetSecretValue("main-rotator", "secret-id"),
                        Ne(secret_id));
    }
  }

  Json EncryptSample() {
    return {
        {"ciphertext",
         vault.SendRequest("POST", "transit/encrypt/main",
                           {{"plaintext", "c2VhbGVk"}})["data"]["ciphertext"]}};
  }
  bool CanDecrypt(const Json& ciphertext) {
    return vault.SendRequest("POST", "transit/decrypt/main", ciphertext,
                             LogIn("unlocker"))["data"]["plaintext"] ==
           "c2VhbGVk";
  }

  TestVault vault{control_plane, ns};
  Json unlock_node = LoadExampleManifest("vault/unlock-node.yaml");
};

TEST_F(UnlockNodeTest, RotatesKeyAndRetiresVersionsOnlyOnRequest) {
  const Json old_ciphertext = EncryptSample();
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  ASSERT_THAT(RunMutantctl({"keys", "rotate", "main"}), ExitsWith(0, "due"));
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["current"], Eq(2));
  EXPECT_EQ(GetStatus()["unlock"]["retiring"], 1);
  EXPECT_TRUE(CanDecrypt(old_ciphertext));
  EXPECT_THAT(RunMutantctl({"keys", "status", "main"}).standard_output,
              ContainsRegex("unlock +2 +1 "));
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kUnlockNodes, "main")["status"]["unlock"]["current"],
      Eq(2));
  ABSL_EXPECT_OK(
      CheckPublishedSchema(control_plane, GetLiveObject(kUnlockNodes, "main")));

  EXPECT_THAT(RunMutantctl({"keys", "retire", "main", "--below", "3"}),
              ExitsWith(1, "the current version, 2"));
  ASSERT_THAT(RunMutantctl({"keys", "retire", "main"}),
              ExitsWith(0, "below 2"));
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["retiring"], Eq(nullptr));
  EXPECT_FALSE(CanDecrypt(old_ciphertext));
  EXPECT_EQ(GetLatestKeyVersion(), 2);
  for (const char* secret : {"main-rotator", "main-unlocker"})
    EXPECT_THAT(DumpNonSecretState(),
                Not(HasSubstr(GetSecretValue(secret, "secret-id"))));
}

TEST_F(UnlockNodeTest, KeepsValidCredentialsAndLeaksNoneAfterCrashAtEachStep) {
  const Json old_ciphertext = EncryptSample();
  const std::string unmanaged_accessor = GetStringAt(
      vault.SendRequest("POST", "auth/approle/role/unlocker/secret-id",
                        Json::object()),
      {"data", "secret_id_accessor"});
  const std::string initial_secret_id =
      GetSecretValue("main-rotator", "secret-id");
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  daemon.Kill();
  unlock_node["spec"].update(
      {{"periodSeconds", 2}, {"clientPeriodSeconds", 2}});
  ApplyWithKubectl(unlock_node);

  // Each step is a Vault task followed by a Secret write. Kill the daemon once
  // before that write is applied, and once after.
  const std::string write_pattern = "^(POST|PATCH) .*/secrets";
  for (int step = 0; step < 18; ++step) {
    for (const bool write_succeeds : {false, true}) {
      const size_t initial_write_count =
          proxy.GetRequests(write_pattern).size();
      const std::string initial_secret_versions = GetSecretResourceVersions();
      proxy.ClearFaults();
      if (write_succeeds)
        proxy.InjectFault(
            {.request_pattern = write_pattern, .drop_response = true});
      proxy.InjectFault(
          {.request_pattern = write_pattern, .count = 1000, .status = 500});
      daemon.Start();
      WaitUntil("the Secret write", [&] {
        return write_succeeds
                   ? GetSecretResourceVersions() != initial_secret_versions
                   : proxy.GetRequests(write_pattern).size() >
                         initial_write_count;
      });
      daemon.Kill();
      ASSERT_NE(LogIn("rotator"), "") << "step " << step;
      ASSERT_TRUE(CanDecrypt(old_ciphertext)) << "step " << step;
    }
  }
  EXPECT_NE(GetSecretValue("main-rotator", "secret-id"), initial_secret_id);
  const Json state = ParseJsonOrNull(
      GetStringAt(GetLiveObject(kSecrets, "main-rotator"),
                  {"metadata", "annotations", "mutantops.neiam.org/state"}));
  EXPECT_THAT(
      GetLatestKeyVersion(),
      AllOf(Ge(2), Le(std::max(GetIntAt(state, {"versions", "current"}),
                               GetIntAt(state, {"versions", "target"})))));

  proxy.ClearFaults();
  daemon.Start();
  ASSERT_WAIT_UNTIL(ListAccessors("rotator"), SizeIs(2));
  ASSERT_WAIT_UNTIL(ListAccessors("unlocker"),
                    AllOf(SizeIs(3), Contains(unmanaged_accessor)));
}

TEST_F(UnlockNodeTest, ReportsErrorsWithoutModifyingSecrets) {
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  const std::string policy =
      ValueOrThrow(ReadFile("examples/vault/unlocker.hcl"));
  vault.SendRequest("PUT", "sys/policies/acl/unlocker",
                    {{"policy", policy.substr(policy.find('\n'))}});
  RunMutantctl({"keys", "rotate", "main"});
  ASSERT_WAIT_UNTIL(GetStatusMessage(), AllOf(HasSubstr("transit/encrypt/main"),
                                              HasSubstr("permission denied")));
  EXPECT_EQ(GetLatestKeyVersion(), 1);
  const std::string secret_versions = GetSecretResourceVersions();

  vault.SendRequest("PUT", "sys/policies/acl/unlocker",
                    {{"policy", policy.substr(policy.find('\n'))}});
  vault.SendRequest("PUT", "sys/seal");
  ASSERT_WAIT_UNTIL(GetStatusMessage(), HasSubstr("sealed"));
  Json node_with_other_address = unlock_node;
  node_with_other_address["spec"]["address"] = proxy.url();
  EXPECT_THAT(ApplyManifest(node_with_other_address),
              ExitsWith(1, "pins a different value"));
  EXPECT_THAT(proxy.GetRequests("login"), IsEmpty());
  EXPECT_EQ(GetSecretResourceVersions(), secret_versions);

  vault.SendRequest("PUT", "sys/unseal", {{"key", vault.unseal_key()}});
  ASSERT_WAIT_UNTIL(vault.SendRequest("PUT", "sys/policies/acl/unlocker",
                                      {{"policy", policy}}),
                    Eq(nullptr));
  ApplyManifest(unlock_node);
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["current"], Eq(2));

  unlock_node["metadata"]["name"] = "other";
  EXPECT_THAT(ApplyManifest(unlock_node, {"--wait"}),
              ExitsWith(1, "Secret other-rotator is missing"));
}

TEST_F(UnlockNodeTest, RejectsPlaintextAddressAndRedirect) {
  const auto set_pinned_address = [&](const std::string& address) {
    SetRotatorSecretValue("address", address);
    unlock_node["spec"]["address"] = address;
    ApplyManifest(unlock_node);
  };
  set_pinned_address("http://vault.invalid:8200");
  ASSERT_WAIT_UNTIL(GetStatusMessage(), HasSubstr("must start with https://"));
  proxy.InjectFault({.request_pattern = "login",
                     .count = 1000,
                     .status = 307,
                     .headers = "Location: " + vault.address() +
                                "/v1/auth/approle/login\r\n"});
  set_pinned_address(proxy.url());
  ASSERT_WAIT_UNTIL(GetStatusMessage(),
                    HasSubstr("redirect, which is not followed"));
}

TEST_F(UnlockNodeTest,
       UsesCorrectedRoleIdAndRotatesCredentialsWhileKeyRotationFails) {
  const std::string role_id = GetSecretValue("main-rotator", "role-id");
  SetRotatorSecretValue("role-id", "wrong");
  vault.SendRequest(
      "PUT", "sys/policies/acl/rotator",
      {{"policy", absl::StrReplaceAll(
                      ValueOrThrow(ReadFile("examples/vault/rotator.hcl")),
                      {{"main/rotate", "other/rotate"}})}});
  unlock_node["spec"].update(
      {{"periodSeconds", 1}, {"clientPeriodSeconds", 2}});
  EXPECT_THAT(ApplyManifest(unlock_node, {"--wait"}),
              ExitsWith(1, "cannot log in"));
  SetRotatorSecretValue("role-id", role_id);
  ASSERT_WAIT_UNTIL(GetStatusMessage(), HasSubstr("cannot rotate the key"));
  const std::string secret_id = GetSecretValue("main-rotator", "secret-id");
  ASSERT_WAIT_UNTIL(GetSecretValue("main-rotator", "secret-id"), Ne(secret_id));
  EXPECT_EQ(GetLatestKeyVersion(), 1);
}

TEST_F(UnlockNodeTest, ReplacesRefusedUnlockerCredentialAfterOneLogin) {
  vault.EnableAuditLog();
  const Json old_ciphertext = EncryptSample();
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  DestroySecretId("unlocker");
  ASSERT_THAT(RunMutantctl({"keys", "rotate", "main"}), ExitsWith(0, "due"));
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["current"], Eq(2));
  EXPECT_EQ(CountRefusedLogins(), 1);
  EXPECT_TRUE(CanDecrypt(old_ciphertext));
}

TEST_F(UnlockNodeTest, RepeatsRefusedRotatorLoginOnlyWithNewCredential) {
  vault.EnableAuditLog();
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  DestroySecretId("rotator");
  ASSERT_THAT(RunMutantctl({"keys", "rotate", "main"}), ExitsWith(0, "due"));
  ASSERT_WAIT_UNTIL(GetStatusMessage(),
                    HasSubstr("replace secret-id in Secret main-rotator"));
  daemon.Kill();
  daemon.Start();
  unlock_node["spec"]["periodSeconds"] = 3600;
  EXPECT_THAT(ApplyManifest(unlock_node, {"--wait"}),
              ExitsWith(1, "not repeated"));
  WaitForWritesToStop();

  SetRotatorSecretValue(
      "secret-id",
      GetStringAt(
          vault.SendRequest("POST", "auth/approle/role/rotator/secret-id",
                            Json::object()),
          {"data", "secret_id"}));
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["current"], Eq(2));
  EXPECT_EQ(CountRefusedLogins(), 1);
}

TEST_F(UnlockNodeTest, RenewsRotatorWhileUnlockerCredentialCannotBeIssued) {
  vault.SendRequest("DELETE", "auth/approle/role/unlocker");
  unlock_node["spec"]["clientPeriodSeconds"] = 1;
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}),
              ExitsWith(1, "cannot issue credential 1 of the unlocker"));
  WaitForRotatorRenewals(3);
}

TEST_F(UnlockNodeTest, KeepsUnlockerCredentialIfVaultRefusesReplacement) {
  vault.EnableAuditLog();
  ASSERT_THAT(ApplyManifest(unlock_node, {"--wait"}), ExitsWith(0, "ready"));
  const std::string secret_id = GetSecretValue("main-unlocker", "secret-id");
  // Vault refuses every login of this role from loopback.
  vault.SendRequest("POST", "auth/approle/role/unlocker",
                    {{"secret_id_bound_cidrs", "192.0.2.0/24"}});
  unlock_node["spec"]["clientPeriodSeconds"] = 1;
  ASSERT_EQ(ApplyManifest(unlock_node).exit_code, 0);
  ASSERT_WAIT_UNTIL(
      GetStatusMessage(),
      HasSubstr("cannot verify the new credential of the unlocker"));
  WaitForRotatorRenewals(3);
  // The second attempt follows after 30 s, and the third after 20 minutes.
  EXPECT_THAT(CountRefusedLogins(), AllOf(Ge(1), Le(2)));
  EXPECT_EQ(GetSecretValue("main-unlocker", "secret-id"), secret_id);
}

// Vault's community edition has no namespaces, but audits the header.
TEST_F(UnlockNodeTest, SendsPinnedNamespaceWithEveryRequest) {
  vault.EnableAuditLog();
  const size_t setup_entry_count = vault.ReadAuditLog().size();
  unlock_node["spec"]["namespace"] = "admin/team";
  ApplyWithKubectl(unlock_node);
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kUnlockNodes, "main")["status"].dump(),
      HasSubstr("the key namespace of Secret main-rotator pins a different"));
  EXPECT_THAT(vault.ReadAuditLog(), SizeIs(setup_entry_count));

  SetRotatorSecretValue("namespace", "admin/team");
  ASSERT_WAIT_UNTIL(GetStatus()["unlock"]["current"], Eq(1));
  const std::vector<Json> entries = vault.ReadAuditLog();
  ASSERT_GT(entries.size(), setup_entry_count);
  for (const Json& entry : entries | std::views::drop(setup_entry_count))
    EXPECT_THAT(
        GetStringListAt(entry, {"request", "headers", "x-vault-namespace"}),
        ElementsAre("admin/team"))
        << entry;
}

}  // namespace
}  // namespace mutant

// Tests the HTTP routes, metrics, TLS and Unix sockets.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "re2/re2.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/harness/certificates.h"

namespace mutant {
namespace {

class RestTest : public DaemonTest {
 protected:
  void SetUp() override {
    daemon.Start({"--offline"});
    token = daemon.ReadAdminToken();
  }

  // Returns the response as "<status code> <body>". `path` is relative to the
  // Mutation collection of namespace "default".
  std::string SendRequest(const std::string& method, const std::string& path,
                          const std::string& body = "") {
    const http::Response response = ValueOrThrow(http::Client().Send(
        {method,
         absl::StrCat("http://", daemon.http_address(),
                      "/api/v1/namespaces/default/mutations", path),
         {"Authorization: Bearer " + token},
         body}));
    return absl::StrCat(response.status, " ",
                        absl::StripAsciiWhitespace(response.body));
  }

  std::string CreateMutation(const std::string& name) {
    Json body = MakeMutationManifest(name)["spec"];
    body["name"] = name;
    return SendRequest("POST", "", PrintJson(body));
  }

  std::string token;
};

TEST_F(RestTest, ServesLegacyOperatorRoutes) {
  EXPECT_EQ(SendRequest("GET", ""), "200 []");
  EXPECT_THAT(
      CreateMutation("shop"),
      AllOf(
          StartsWith("201 {"),
          HasSubstr(
              R"("readOnly":false,"secret":null,"summary":null,"variants":[],"variantsEditable":true)")));
  EXPECT_THAT(CreateMutation("shop"), StartsWith(R"(409 {"error":)"));
  CreateMutation("other");
  token = absl::StripAsciiWhitespace(
      RunMutantctl({"token", "rotate", "shop"}).standard_output);
  const std::string variant = R"({"env":{"A":"b"},"instances":2,"label":"eu"})";
  EXPECT_EQ(SendRequest("POST", "/shop/variants", variant), "201 " + variant);
  EXPECT_THAT(SendRequest("POST", "/shop/variants", variant),
              StartsWith("409"));
  EXPECT_THAT(SendRequest("PATCH", "/shop/variants/eu", R"({"instances": 3})"),
              HasSubstr(R"("instances":3)"));
  EXPECT_THAT(
      SendRequest("GET", "/shop/variants"),
      AllOf(StartsWith("200 [{"), HasSubstr(R"("state":"Progressing")")));
  EXPECT_THAT(SendRequest("GET", "/shop/variants/us"), StartsWith("404"));
  EXPECT_THAT(
      SendRequest("POST", "/shop/variants", R"({"label": "us", "image": "x"})"),
      StartsWith("403"));
  EXPECT_EQ(SendRequest("GET", "/other"), SendRequest("GET", "/missing"));
  EXPECT_THAT(SendRequest("GET", "/other"), StartsWith("401"));
  EXPECT_THAT(SendRequest("DELETE", "/shop"), StartsWith("401"));
  EXPECT_EQ(SendRequest("DELETE", "/shop/variants/eu"), "204 ");
  token = daemon.ReadAdminToken();
  EXPECT_EQ(SendRequest("DELETE", "/shop"), "204 ");
  EXPECT_THAT(SendRequest("GET", "/shop"), StartsWith("404"));
}

TEST_F(RestTest, ReportsCauseOfInvalidRequestBody) {
  CreateMutation("shop");
  for (const auto& [body, expected_error] :
       StringMap{{"{", "400"},
                 {"[]", "must be a map"},
                 {R"({"label": "a", "env": {"PORT": 80}})", "put it in quotes"},
                 {R"({"label": "a", "env": []})", "env: must be a map"},
                 {R"({"label": "a", "instance": 1})", "unknown field"},
                 {R"({"label": 1})", "label"},
                 {std::string(100'000, '['), "400"},
                 {std::string(3 << 20, ' '), "413"}}) {
    EXPECT_THAT(
        SendRequest("POST", "/shop/variants", body),
        AllOf(StartsWith("4"), HasSubstr(expected_error), HasSubstr("error")));
  }
  EXPECT_THAT(SendRequest("PUT", "/shop", "{}"), StartsWith("405"));
  EXPECT_THAT(SendRequest("GET", "/shop/nothing"), StartsWith("404 {"));
  EXPECT_THAT(GetStoredVariantLabels("shop"), IsEmpty());
}

TEST_F(RestTest, ServesHealthAndMetricsWithoutTokenAndAuditsWrites) {
  CreateMutation("shop");
  RunMutantctl({"variant", "set", "shop", "eu"}, "", "wrong");
  EXPECT_EQ(FetchHttpBody("/healthz"), "ok\n");
  EXPECT_EQ(FetchHttpBody("/readyz"), "ok\n");
  const std::string metrics = FetchHttpBody("/metrics");
  EXPECT_THAT(
      metrics,
      AllOf(
          HasSubstr(
              R"(mutantd_calls_total{code="UNAUTHENTICATED",method="PutVariant"} 1)"),
          HasSubstr(
              R"(mutantd_resources{kind="Mutation",phase="Blocked"} 1)")));
  const std::string rules =
      ValueOrThrow(ReadFile("deploy/helm/mutantd/alerts.yaml"));
  std::string_view remaining_rules = rules;
  for (std::string name;
       RE2::FindAndConsume(&remaining_rules, "(mutantd_[a-z_]+)", &name);) {
    if (!absl::StrContains(name, "rotation")) {
      EXPECT_THAT(metrics, HasSubstr("\n" + name));
    }
  }
  EXPECT_THAT(
      daemon.GetLog(),
      ContainsRegex(
          R"("audit","method":"CreateMutation","caller":"admin","from":"http:[^"]*","resources":"Mutation default/shop","code":"OK")"));
  EXPECT_THAT(daemon.GetLog(),
              AllOf(HasSubstr("UNAUTHENTICATED"), Not(HasSubstr(token))));
}

class TlsTest : public DaemonTest {
 protected:
  // Returns the HTTP status code of GET `path`, or 0 on a transport error.
  int GetHttpStatus(const std::string& path,
                    const TestCertificates& certificates,
                    bool with_client_certificate = false) const {
    http::TransportConfig connection_options = {
        .ca_certificate = ValueOrThrow(ReadFile(certificates.ca_path()))};
    if (with_client_certificate) {
      connection_options.client_certificate =
          ValueOrThrow(ReadFile(certificates.certificate_path()));
      connection_options.client_key =
          ValueOrThrow(ReadFile(certificates.key_path()));
    }
    return http::Client()
        .Send({.url = absl::StrCat("https://", daemon.http_address(), path),
               .headers = {"Authorization: Bearer " + daemon.ReadAdminToken()},
               .transport =
                   std::make_shared<http::TransportConfig>(connection_options)})
        .value_or(http::Response())
        .status;
  }

  CommandResult RunMutantd(std::vector<std::string> flags) const {
    flags.insert(flags.begin(),
                 {GetBuildOutputPath("server/mutantd"), "--offline",
                  "--data-dir", daemon.data_directory()});
    return mutant::RunCommand({std::move(flags)});
  }

  static constexpr char kListPath[] = "/api/v1/namespaces/default/mutations";
  TestCertificates original_certificates;
  TestCertificates rotated_certificates;
};

TEST_F(TlsTest, ServesMutualTlsAndReloadsCertificatesOnBothListeners) {
  const TempDirectory tls_directory;
  const auto install_certificates = [&](const TestCertificates& certificates) {
    for (const auto& [name, path] :
         StringMap{{"crt", certificates.certificate_path()},
                   {"key", certificates.key_path()},
                   {"ca", certificates.ca_path()}})
      tls_directory.WriteFile(name, ValueOrThrow(ReadFile(path)));
  };
  const auto list_mutations = [&](const TestCertificates& certificates) {
    return RunMutantctl({"get", "mut", "--tls-ca", certificates.ca_path(),
                         "--tls-cert", certificates.certificate_path(),
                         "--tls-key", certificates.key_path()});
  };
  install_certificates(original_certificates);
  daemon.Start({"--offline", "--tls-cert", tls_directory / "crt", "--tls-key",
                tls_directory / "key", "--tls-client-ca",
                tls_directory / "ca"});
  EXPECT_THAT(list_mutations(original_certificates),
              ExitsWith(0, "No resources"));
  EXPECT_THAT(RunMutantctl({"get", "mut"}),
              ExitsWith(1, "if it serves TLS, specify its CA certificate"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "--tls-cert",
                            original_certificates.certificate_path(),
                            "--tls-key", rotated_certificates.key_path()}),
              ExitsWith(1, "PEM key of"));
  EXPECT_THAT(
      RunMutantctl({"get", "mut", "--server", "https://" + daemon.address()}),
      ExitsWith(1, "is a URL"));
  EXPECT_THAT(
      RunMutantctl({"get", "mut", "--tls-ca", original_certificates.ca_path()}),
      ExitsWith(1, "client certificate"));
  EXPECT_EQ(GetHttpStatus(kListPath, original_certificates,
                          /*with_client_certificate=*/true),
            200);
  EXPECT_EQ(GetHttpStatus(kListPath, original_certificates), 401);
  EXPECT_EQ(GetHttpStatus("/readyz", original_certificates), 200);
  EXPECT_EQ(GetHttpStatus("/readyz", rotated_certificates), 0);

  install_certificates(rotated_certificates);
  ASSERT_WAIT_UNTIL(GetHttpStatus(kListPath, rotated_certificates,
                                  /*with_client_certificate=*/true),
                    Eq(200));
  ASSERT_WAIT_UNTIL(list_mutations(rotated_certificates).exit_code, Eq(0));
  EXPECT_EQ(
      RunMutantctl({"get", "mut", "--tls-ca", rotated_certificates.ca_path(),
                    "--tls-cert", original_certificates.certificate_path(),
                    "--tls-key", original_certificates.key_path()})
          .exit_code,
      1);
}

TEST_F(TlsTest, ReportsInvalidFlagOrCertificateFile) {
  EXPECT_THAT(
      RunMutantd({"--tls-cert", original_certificates.certificate_path()}),
      ExitsWith(2, "--tls-key"));
  EXPECT_THAT(RunMutantd({"--tls-cert", "missing.pem", "--tls-key",
                          original_certificates.key_path()}),
              ExitsWith(1, "--tls-cert: missing.pem"));
  EXPECT_THAT(
      RunMutantd({"--tls-cert", original_certificates.certificate_path(),
                  "--tls-key", rotated_certificates.key_path()}),
      ExitsWith(1, "PEM key of " + original_certificates.certificate_path()));
  EXPECT_THAT(RunMutantd({"--http-listen", "9568"}),
              ExitsWith(1, "--http-listen: \"9568\" is not"));
  EXPECT_THAT(RunMutantd({"--ha"}), ExitsWith(2, "excludes"));
}

TEST_F(TlsTest, ServesOnUnixSockets) {
  // Use relative paths, because sun_path is limited to 108 bytes.
  const TempDirectory temp_directory;
  const auto make_command = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"env", "-C", temp_directory.path()});
    return Command{
        std::move(arguments),
        {{"MUTANT_API_TOKEN", "test-token"}, {"MUTANT_TOKEN", "test-token"}}};
  };
  const std::unique_ptr<Process> server = StartProcess(make_command(
      {GetBuildOutputPath("server/mutantd"), "--offline", "--data-dir=data",
       "--listen=unix:grpc", "--http-listen=unix:http"}));
  ASSERT_WAIT_UNTIL(server->ReadStderr(), HasSubstr("serving"));
  EXPECT_THAT(mutant::RunCommand(
                  make_command({GetBuildOutputPath("client/cli/mutantctl"),
                                "--server=unix:grpc", "get", "mut"})),
              ExitsWith(0, "No resources"));
  EXPECT_TRUE(std::filesystem::is_socket(temp_directory / "http"));
}

TEST_F(RestTest, CompletesCommandsKindsNamesAndLabelsInBash) {
  CreateMutation("shop");
  RunMutantctl({"variant", "set", "shop", "eu"});
  const auto get_completions = [&](const std::string& command_line) {
    Command bash = daemon.MakeMutantctlCommand({});
    bash.arguments = {"bash",
                      "-c",
                      R"sh(PATH=$1:$PATH
eval "$(mutantctl completion bash)"
read -ra COMP_WORDS <<<"$2"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_mutantctl
echo -n "${COMPREPLY[*]}")sh",
                      "bash",
                      GetBuildOutputPath("client/cli"),
                      "mutantctl " + command_line};
    return RunCommandOrThrow(bash);
  };
  EXPECT_EQ(get_completions("ro"), "rollback");
  EXPECT_EQ(get_completions("get con"), "controllerstate controllerstates");
  EXPECT_EQ(get_completions("-n default describe mut s"), "shop");
  EXPECT_EQ(get_completions("variant rm shop e"), "eu");
  EXPECT_EQ(get_completions("variant set shop eu --tt"), "--ttl");
}

TEST_F(RestTest, PrintsExampleInHelpOfEveryCommand) {
  for (const char* command : {"apply",
                              "diff",
                              "get",
                              "describe",
                              "wait",
                              "delete",
                              "history",
                              "rollback",
                              "backup",
                              "completion",
                              "variant set",
                              "variant rm",
                              "variant promote",
                              "token rotate",
                              "keys status",
                              "keys rotate",
                              "keys import",
                              "keys revoke",
                              "keys retire",
                              "keys remove-peer"}) {
    EXPECT_THAT(
        RunMutantctl(absl::StrSplit(absl::StrCat(command, " --help"), ' ')),
        ExitsWith(0, absl::StrCat("Example:\n  mutantctl ", command)));
  }
}

}  // namespace
}  // namespace mutant

// Tests the registry client against a real registry.

#include "server/clients/oci/registry_client.h"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/testing/status_matchers.h"
#include "base/testing/temp_directory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/harness/test_registry.h"

namespace mutant {
namespace {

using Rules = TestRegistry::ProxyOptions;

class RegistryClientTest : public ::testing::Test {
 protected:
  std::string MakePullSecret(const std::string& password) const {
    return PrintJson({{"auths",
                       {{"http://" + registry.host() + "/v1/",
                         {{"auth", absl::Base64Escape("ci:" + password)}}}}}});
  }
  oci::RepositoryClient OpenRepository(
      const std::vector<std::string>& pull_secrets = {}) {
    return ValueOrThrow(registry_client->OpenRepository(
        registry.host() + "/team/app", pull_secrets));
  }

  TestRegistry registry;
  http::Client http;
  std::optional<oci::RegistryClient> registry_client{
      std::in_place, http, oci::OperatorCredentials()};
  std::string digest =
      registry.PushImage("team/app", "one", {"prod", "abc123"});
};

TEST_F(RegistryClientTest, ResolvesTopLevelDigestOfEveryManifestType) {
  for (const char* media_type :
       {"application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json"}) {
    digest = registry.PushImage("team/app", media_type, {"prod"}, media_type);
    for (const bool sends_digest_header : {true, false}) {
      registry.SetProxyOptions({.send_digest_header = sends_digest_header});
      EXPECT_EQ(ValueOrThrow(OpenRepository().ResolveDigest("prod")), digest)
          << media_type;
    }
  }
  EXPECT_THAT(OpenRepository().ResolveDigest("missing"),
              FailsWith(kNotFound, "app:missing does not exist"));
}

TEST_F(RegistryClientTest, FindsTagAcrossPagesAndFailsOnPartialList) {
  registry.PushImage("team/app", "older", {"00000", "11111", "fffff"});
  registry.SetProxyOptions({.tags_per_page = 2});
  EXPECT_EQ(ValueOrThrow(OpenRepository().FindTag(digest, "[0-9a-f]{5,40}")),
            "abc123");
  EXPECT_EQ(ValueOrThrow(OpenRepository().FindTag(digest, "v.*")), "");
  registry.SetProxyOptions({.tags_per_page = 2,
                            .failure_substring = "last=fffff",
                            .failure_status = 500});
  registry.PushImage("team/app", "later", {"zz"});
  EXPECT_THAT(OpenRepository().FindTag(digest, "[0-9a-f]{5,40}"),
              FailsWith(kUnavailable, "500"));
}

TEST_F(RegistryClientTest, ResumesInterruptedTagSearch) {
  const std::string older_digest =
      registry.PushImage("team/app", "older", {"v1", "v2", "v3"});
  for (const char* tag : {"v2", "v1"}) {
    registry.SetProxyOptions(
        {.failure_substring = absl::StrCat("manifests/", tag),
         .failure_status = 500});
    EXPECT_THAT(OpenRepository().FindTag(digest, "v."),
                FailsWith(kUnavailable, "500"));
    // A search for another digest neither clears nor reuses the tags that this
    // search has checked.
    EXPECT_EQ(ValueOrThrow(OpenRepository().FindTag(older_digest, "v3")), "v3");
  }
  registry.SetProxyOptions({});
  EXPECT_EQ(ValueOrThrow(OpenRepository().FindTag(digest, "v.")), "");
  EXPECT_EQ(registry.CountRequests("HEAD .*/v3"), 1 + 2);
  registry.PushImage("team/app", "one", {"v3"});
  EXPECT_EQ(ValueOrThrow(OpenRepository().FindTag(digest, "v.")), "v3");
}

TEST_F(RegistryClientTest, SelectsCredentialsWithMostSpecificKey) {
  registry.SetProxyOptions({.auth_scheme = Rules::kBasic});
  Json config = ParseJsonOrNull(MakePullSecret("wrong"));
  config["auths"][registry.host() + "/team"] = {{"username", "ci"},
                                                {"password", "secret"}};
  ABSL_EXPECT_OK(OpenRepository({PrintJson(config)}).ResolveDigest("prod"));
}

TEST_F(RegistryClientTest, TriesEveryMatchingPullSecret) {
  for (const auto scheme : {Rules::kBasic, Rules::kBearer}) {
    registry.SetProxyOptions({.auth_scheme = scheme});
    ABSL_EXPECT_OK(
        OpenRepository({MakePullSecret("expired"), MakePullSecret("secret")})
            .ResolveDigest("prod"));
    EXPECT_THAT(
        OpenRepository({MakePullSecret("expired"), MakePullSecret("wrong")})
            .ResolveDigest("prod"),
        FailsWith(kUnauthenticated, "rejected"));
  }
}

TEST(DockerConfigTest, MatchesKeysLikeKubelet) {
  struct TestCase {
    const char* key;
    const char* image;
    bool is_match;
  };
  for (const auto& [key, image, is_match] : std::vector<TestCase>{
           {"registry.test/v2/team", "registry.test/team/app", true},
           {"https://registry.test/v1/team/", "registry.test/team/app", true},
           {"registry.test/v2/team", "registry.test/other/app", false},
           {"registry.test/v2team", "registry.test/team/app", false},
           {"https://index.docker.io/v1/", "nginx", true},
           {"*.registry.test", "eu.registry.test/app", true},
           {"*.registry.test", "a.eu.registry.test/app", false},
           {"*.registry.test", "registry.test/app", false},
           {"*.test:5000", "registry.test:5000/app", true},
           {"registry.*", "registry.test:5000/app", false},
           {"registry.test:*", "registry.test:5000/app", false},
           {"*.*.*.*", "registry.test:5000/app", false}}) {
    const Json config = {{"auths", {{key, {{"username", "ci"}}}}}};
    EXPECT_EQ(ValueOrThrow(oci::FindRegistryCredentials(
                               ValueOrThrow(ImageReference::Parse(image)),
                               {PrintJson(config)}, {}))
                  .size(),
              is_match ? 1 : 0)
        << key << " " << image;
  }
}

TEST_F(RegistryClientTest, AuthenticatesAndRefreshesExpiredTokenOnce) {
  registry.SetProxyOptions({.auth_scheme = Rules::kBasic});
  EXPECT_THAT(OpenRepository().ResolveDigest("prod"),
              FailsWith(kUnauthenticated, "imagePullSecrets"));
  ABSL_EXPECT_OK(
      OpenRepository({"{}", MakePullSecret("secret")}).ResolveDigest("prod"));
  registry.SetProxyOptions({.auth_scheme = Rules::kBearer, .password = ""});
  ABSL_EXPECT_OK(OpenRepository().ResolveDigest("prod"));

  for (const char* token : {"second", "second", "third"}) {
    registry.SetProxyOptions({.auth_scheme = Rules::kBearer, .token = token});
    ABSL_EXPECT_OK(
        OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod"));
  }
  EXPECT_EQ(registry.CountRequests("/token.*team%2Fapp%3Apull Basic"), 2);
  EXPECT_THAT(OpenRepository({MakePullSecret("wrong")}).ResolveDigest("prod"),
              FailsWith(kUnauthenticated, "rejected"));
  EXPECT_EQ(registry.CountRequests("/token.* Basic"), 3);
}

TEST_F(RegistryClientTest, RunsCredentialHelperOnlyForAllowedRegistries) {
  const TempDirectory temp_directory;
  const std::string helper_path = temp_directory.WriteFile(
      "docker-credential-test",
      "#!/bin/sh\nread -r host\necho '{\"Username\": \"ci\", "
      "\"Secret\": \"'\"$(cat \"${0%/*}/$host\")\"'\"}'\n");
  std::filesystem::permissions(helper_path, std::filesystem::perms::owner_all);
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv(
      "PATH",
      absl::StrCat(temp_directory.path(), ":", GetEnvironmentVariable("PATH"))
          .c_str(),
      1);
  const std::string config =
      PrintJson({{"credHelpers", {{registry.host(), "test"}}}});
  temp_directory.WriteFile(registry.host(), "secret");
  registry.SetProxyOptions({.auth_scheme = Rules::kBasic});
  registry_client.emplace(
      http,
      oci::OperatorCredentials{
          {"other.test"}, temp_directory.WriteFile("config.json", config)});
  EXPECT_THAT(OpenRepository({config}).ResolveDigest("prod"),
              FailsWith(kUnauthenticated, ""));

  registry_client.emplace(
      http, oci::OperatorCredentials{{registry.host()},
                                     temp_directory / "config.json"});
  ABSL_EXPECT_OK(OpenRepository().ResolveDigest("prod"));
  temp_directory.WriteFile(registry.host(), "renewed");
  registry.SetProxyOptions(
      {.auth_scheme = Rules::kBasic, .password = "renewed"});
  ABSL_EXPECT_OK(OpenRepository().ResolveDigest("prod"));
}

TEST_F(RegistryClientTest, OmitsCredentialsOnCrossOriginRedirect) {
  TestRegistry mirror;
  mirror.PushImage("team/app", "one", {"prod"});
  registry.SetProxyOptions(
      {.auth_scheme = Rules::kBasic, .redirect_host = mirror.host()});
  EXPECT_EQ(
      ValueOrThrow(
          OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod")),
      digest);
  mirror.SetProxyOptions({.auth_scheme = Rules::kBasic});
  EXPECT_THAT(OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod"),
              FailsWith(kUnauthenticated, ""));
  EXPECT_EQ(mirror.CountRequests("Basic"), 0);
  registry.SetProxyOptions({.redirect_host = "mirror.invalid"});
  EXPECT_THAT(OpenRepository().ResolveDigest("prod"),
              FailsWith(kFailedPrecondition, "only HTTPS"));
}

TEST_F(RegistryClientTest, AnswersChallengeOfRedirectTarget) {
  TestRegistry mirror;
  mirror.PushImage("team/app", "one", {"prod"});
  registry.SetProxyOptions(
      {.auth_scheme = Rules::kBearer, .redirect_host = mirror.host()});
  mirror.SetProxyOptions(
      {.auth_scheme = Rules::kBearer, .password = "", .token = "anonymous"});
  EXPECT_THAT(OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod"),
              absl_testing::IsOkAndHolds(digest));
  EXPECT_EQ(mirror.CountRequests("Basic|Bearer first"), 0);

  mirror.SetProxyOptions(
      {.auth_scheme = Rules::kBearer, .password = "other", .token = "private"});
  const std::string mirror_secret = PrintJson(
      {{"auths",
        {{mirror.host(), {{"username", "ci"}, {"password", "other"}}}}}});
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(OpenRepository({MakePullSecret("secret"), mirror_secret})
                    .ResolveDigest("prod"),
                absl_testing::IsOkAndHolds(digest));
  EXPECT_EQ(mirror.CountRequests("/token.* Basic"), 1);
  EXPECT_EQ(registry.CountRequests("anonymous|private"), 0);
}

TEST_F(RegistryClientTest, BacksOffAfterHttp429) {
  registry.SetProxyOptions({.failure_substring = "/", .failure_status = 429});
  for (int i = 0; i < 5; ++i)
    EXPECT_THAT(OpenRepository().ResolveDigest("prod"),
                FailsWith(kResourceExhausted, "backing off"));
  EXPECT_EQ(registry.CountRequests(), 1);
  registry.SetProxyOptions({});
  WaitUntil("the backoff to end",
            [&] { return OpenRepository().ResolveDigest("prod").ok(); });
}

TEST_F(RegistryClientTest, ReauthenticatesAfterHttp403ForExpiredToken) {
  registry.SetProxyOptions({.auth_scheme = Rules::kBearer});
  ABSL_EXPECT_OK(
      OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod"));
  registry.SetProxyOptions({.auth_scheme = Rules::kBearer,
                            .token = "second",
                            .invalid_credentials_status = 403});
  ABSL_EXPECT_OK(
      OpenRepository({MakePullSecret("secret")}).ResolveDigest("prod"));
}

}  // namespace
}  // namespace mutant

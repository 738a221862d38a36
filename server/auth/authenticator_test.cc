#include "server/auth/authenticator.h"

#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/testing/yaml_literal.h"
#include "server/service/variants/variant_edits.h"
#include "server/testing/manifests.h"
#include "server/testing/service_fixture.h"

namespace mutant::auth {
namespace {

constexpr char kServiceAccountToken[] = "header.payload.signature";

class AuthenticatorTest : public ServiceTest {
 protected:
  AuthenticatorTest() {
    api_server.Intercept("tokenreviews", [this](const http::Request&, auto) {
      return MakeReviewResponse(
          {{"authenticated", is_token_valid}, {"user", {{"username", "ci"}}}});
    });
    api_server.Intercept(
        "subjectaccessreviews", [this](const http::Request& request, auto) {
          const Json attributes =
              ParseJsonOrNull(request.body)["spec"]["resourceAttributes"];
          const std::string permission =
              absl::StrCat(GetStringAt(attributes, {"verb"}), " ",
                           GetStringAt(attributes, {"resource"}), "/",
                           GetStringAt(attributes, {"name"}));
          return MakeReviewResponse(
              {{"allowed", permissions.contains(permission)}});
        });
  }

  static http::Response MakeReviewResponse(const Json& status) {
    return {
        .status = 201, .headers = {}, .body = PrintJson({{"status", status}})};
  }

  absl::StatusOr<Caller> Authenticate(const std::string& token) const {
    return authenticator.Authenticate("Bearer " + token);
  }

  absl::Status Authorize(const std::string& token, Action action) const {
    ASSIGN_OR_RETURN(Caller caller, Authenticate(token));
    return caller.Authorize(action, shop_key);
  }

  // Stores the Mutation shop, with `token` as its resource token.
  void CreateMutation(const std::string& token) {
    ApplyManifest(MakeMutationManifest("shop"));
    ABSL_ASSERT_OK(tokens.ObserveSecret(GetStoredResource(shop_key).value(),
                                        planner::ComputeTokenDigest(token), 1));
  }

  absl::Status PutVariant(const std::string& token,
                          const std::string& variant) const {
    ASSIGN_OR_RETURN(const Caller caller, Authenticate(token));
    return service::PutVariant(context, {.author = caller.MakeAuthor()},
                               shop_key, "",
                               {.variant = ParseYamlValue(variant)})
        .status();
  }

  const Authenticator authenticator{context, "admin-token"};
  bool is_token_valid = true;
  std::set<std::string> permissions;
};

TEST_F(AuthenticatorTest, AllowsAdminTokenWithoutReview) {
  ABSL_EXPECT_OK(Authorize("admin-token", Action::kDelete));
  EXPECT_THAT(api_server.TakeWrites(), ::testing::IsEmpty());
}

TEST_F(AuthenticatorTest, RejectsUnknownTokenWithoutSendingItToCluster) {
  EXPECT_THAT(Authenticate("guess").status(),
              FailsWith(kUnauthenticated, "not known"));
  EXPECT_THAT(authenticator.Authenticate("").status(),
              FailsWith(kUnauthenticated, "missing bearer token"));
  EXPECT_THAT(api_server.TakeWrites(), ::testing::IsEmpty());
}

TEST_F(AuthenticatorTest, LimitsResourceTokenToItsActionsAndResource) {
  CreateMutation("shop-token");
  for (const Action action : {Action::kGet, Action::kWatch,
                              Action::kEditVariants, Action::kUseKeys}) {
    ABSL_EXPECT_OK(Authorize("shop-token", action));
  }
  for (const Action action :
       {Action::kList, Action::kCreate, Action::kUpdate, Action::kDelete,
        Action::kRotateToken, Action::kManageKeys}) {
    EXPECT_THAT(Authorize("shop-token", action),
                FailsWith(kPermissionDenied, "resource token"));
  }
  EXPECT_THAT(ValueOrThrow(Authenticate("shop-token"))
                  .Authorize(Action::kGet, {"Mutation", kNamespace, "other"}),
              FailsWith(kPermissionDenied, "resource token"));
}

TEST_F(AuthenticatorTest, RejectsResourceTokenRotatedDuringCall) {
  CreateMutation("old-token");
  const Caller caller = ValueOrThrow(Authenticate("old-token"));
  CreateMutation("new-token");
  EXPECT_THAT(caller.CheckResourceToken(GetStoredResource(shop_key).value()),
              FailsWith(kPermissionDenied, "resource token"));
  EXPECT_THAT(Authenticate("old-token").status(),
              FailsWith(kUnauthenticated, "not known"));
}

TEST_F(AuthenticatorTest, EnforcesTokenPolicyOnVariantEdits) {
  CreateMutation("shop-token");
  ABSL_EXPECT_OK(PutVariant("shop-token", "{label: a, env: {A: b}}"));
  EXPECT_THAT(
      PutVariant("shop-token", "{label: a, patch: {spec: {paused: true}}}"),
      FailsWith(kPermissionDenied, "variant.patch"));
  EXPECT_THAT(PutVariant("shop-token", "{label: a, image: other}"),
              FailsWith(kPermissionDenied, "variant.image"));
  EXPECT_THAT(
      PutVariant("shop-token", "{label: a, instances: 101}"),
      FailsWith(kPermissionDenied, "limit of 100 pods in total, got 101"));
}

TEST_F(AuthenticatorTest, RequiresSecretPermissionsToRotateToken) {
  permissions = {"update mutations/shop", "get secrets/shop-secret"};
  ABSL_EXPECT_OK(Authorize(kServiceAccountToken, Action::kEditVariants));
  EXPECT_THAT(
      Authorize(kServiceAccountToken, Action::kRotateToken),
      FailsWith(kPermissionDenied, "ci may not update secrets shop-secret"));
}

TEST_F(AuthenticatorTest, CachesDenialForTwoSeconds) {
  EXPECT_THAT(Authorize(kServiceAccountToken, Action::kGet),
              FailsWith(kPermissionDenied, "ci may not get"));
  permissions = {"get mutations/shop"};
  clock.Advance(absl::Milliseconds(1999));
  EXPECT_THAT(Authorize(kServiceAccountToken, Action::kGet),
              FailsWith(kPermissionDenied, "ci may not get"));
  clock.Advance(absl::Milliseconds(1));
  ABSL_EXPECT_OK(Authorize(kServiceAccountToken, Action::kGet));
}

TEST_F(AuthenticatorTest, DetectsRevokedServiceAccountTokenAfterTenSeconds) {
  const Caller caller = ValueOrThrow(Authenticate(kServiceAccountToken));
  is_token_valid = false;
  clock.Advance(absl::Seconds(9));
  ABSL_EXPECT_OK(caller.CheckServiceAccountToken());
  clock.Advance(absl::Seconds(1));
  EXPECT_THAT(caller.CheckServiceAccountToken(),
              FailsWith(kUnauthenticated, "not known"));
}

TEST_F(AuthenticatorTest, NamesMissingRoleWhenTokenReviewIsForbidden) {
  api_server.Intercept("tokenreviews", [](const http::Request&, auto) {
    return kube::MakeErrorResponse(403, "Forbidden");
  });
  EXPECT_THAT(Authenticate(kServiceAccountToken).status(),
              FailsWith(kFailedPrecondition, "system:auth-delegator"));
}

}  // namespace
}  // namespace mutant::auth

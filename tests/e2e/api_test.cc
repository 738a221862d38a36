// Tests the gRPC API and the client library without a cluster.
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class ApiTest : public DaemonTest {
 protected:
  void SetUp() override { daemon.Start({"--offline"}); }

  static v1::CreateMutationRequest MakeCreateRequest(
      const std::string& name, const std::string& variants = "[]") {
    Json manifest = MakeMutationManifest(name, variants);
    GetBaseContainer(manifest)["env"] = ParseYamlValue(
        "[{name: DB, valueFrom: {secretKeyRef: {name: db, key: url}}}]");
    v1::CreateMutationRequest request;
    request.mutable_mutation()->set_name(name);
    ConvertJsonToMessage(manifest["spec"],
                         *request.mutable_mutation()->mutable_spec());
    return request;
  }
  v1::Mutation CreateMutation(const std::string& name,
                              const std::string& variants = "[]") {
    return ValueOrThrow(
        MakeAdminClient().CreateMutation(MakeCreateRequest(name, variants)));
  }
  absl::StatusOr<v1::Mutation> GetMutation(const std::string& name,
                                           const std::string& token = "") {
    return (token.empty() ? MakeAdminClient() : MakeClientWithToken(token))
        .GetMutation(
            ParseProto<v1::GetMutationRequest>("{name: " + name + "}"));
  }
  absl::StatusOr<v1::VariantChange> PutVariant(const std::string& fields,
                                               const std::string& token = "") {
    return (token.empty() ? MakeAdminClient() : MakeClientWithToken(token))
        .PutVariant(ParseProto<v1::PutVariantRequest>("{mutation: shop, " +
                                                      fields + "}"));
  }
  std::string RotateToken(const std::string& name) {
    return ValueOrThrow(
               MakeAdminClient().RotateToken(
                   ParseProto<v1::RotateTokenRequest>("{name: " + name + "}")))
        .token();
  }
  Json GetStoredVariants() {
    return GetStoredManifest("shop")["spec"]["variants"];
  }

  // Watches from `resume_token` until SYNCED, and updates `resume_token`.
  // Returns the preceding events, each as "<type> <name>".
  std::vector<std::string> WatchUntilSynced(std::string& resume_token,
                                            const std::string& selector = "") {
    v1::WatchMutationsRequest request;
    request.set_resume_token(resume_token);
    request.set_label_selector(selector);
    std::vector<std::string> events;
    ABSL_EXPECT_OK(MakeAdminClient().WatchMutations(
        request, [&](const v1::WatchMutationsResponse& event) {
          resume_token = event.resume_token();
          if (event.type() == v1::EVENT_TYPE_SYNCED) return false;
          events.push_back(absl::StrCat(
              absl::StripPrefix(EventType_Name(event.type()), "EVENT_TYPE_"),
              " ", event.mutation().name()));
          return true;
        }));
    return events;
  }
};

TEST_F(ApiTest, CreatesGetsAndDeletesMutation) {
  const v1::Mutation created = CreateMutation("shop", "[{label: eu}]");
  EXPECT_EQ(created.namespace_(), "default");
  EXPECT_EQ(created.revision(), 1);
  EXPECT_EQ(created.spec().variants(0).instances(), 1);
  EXPECT_EQ(created.progress().reason(), "Offline");
  EXPECT_THAT(created.status().message(), HasSubstr("offline mode"));
  EXPECT_EQ(ValueOrThrow(GetMutation("shop")).etag(), created.etag());
  EXPECT_THAT(MakeAdminClient().CreateMutation(MakeCreateRequest("shop")),
              FailsWith(kAlreadyExists, "already exists"));

  ABSL_ASSERT_OK(MakeAdminClient().DeleteMutation(
      ParseProto<v1::DeleteMutationRequest>("{name: shop}")));
  EXPECT_THAT(GetMutation("shop"),
              FailsWith(kNotFound, "Mutation default/shop does not exist"));
  EXPECT_NE(CreateMutation("shop", "[{label: eu}]").etag(), created.etag());
}

TEST_F(ApiTest, KeepsAcknowledgedWriteAfterSigkill) {
  CreateMutation("shop");
  ABSL_ASSERT_OK(PutVariant("variant: {label: eu}"));
  daemon.Kill();
  daemon.Start();
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("eu"));
}

TEST_F(ApiTest, UpdatesOnlySpecifiedVariantFields) {
  CreateMutation("shop");
  EXPECT_EQ(
      ValueOrThrow(
          PutVariant("variant: {label: eu, env: {A: a, B: b}, instances: 0}"))
          .outcome(),
      v1::OUTCOME_CREATED);
  EXPECT_EQ(
      ValueOrThrow(
          PutVariant("variant: {label: eu, env: {B: x, C: c}}, unsetEnv: [A]"))
          .outcome(),
      v1::OUTCOME_CONFIGURED);
  EXPECT_EQ(GetStoredVariants(),
            ParseYamlValue("[{label: eu, env: {B: x, C: c}, instances: 0}]"));
  const v1::VariantChange unchanged =
      ValueOrThrow(PutVariant("variant: {label: eu, env: {B: x}}"));
  EXPECT_EQ(unchanged.outcome(), v1::OUTCOME_UNCHANGED);
  EXPECT_EQ(unchanged.revision(), 3);
  ABSL_ASSERT_OK(
      PutVariant("variant: {label: eu, env: {D: d}}, updateMask: env"));
  EXPECT_EQ(GetStoredVariants(),
            ParseYamlValue("[{label: eu, env: {D: d}, instances: 0}]"));
  EXPECT_THAT(PutVariant("variant: {label: eu}, updateMask: envs"),
              FailsWith(kInvalidArgument, "update_mask"));
}

TEST_F(ApiTest, KeepsVariantsUnlessInUpdateMask) {
  CreateMutation("shop", "[{label: a}]");
  auto request = ParseProto<v1::UpdateMutationRequest>(
      "{mutation: {name: shop, labels: {team: x}, spec: {variants: [{label: "
      "b}]}}}");
  ABSL_ASSERT_OK(MakeAdminClient().UpdateMutation(request));
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("b", "a"));
  request.mutable_update_mask()->add_paths("spec.variants");
  request.mutable_mutation()->clear_labels();
  EXPECT_EQ(ValueOrThrow(MakeAdminClient().UpdateMutation(request))
                .labels()
                .at("team"),
            "x");
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("b"));
}

TEST_F(ApiTest, RejectsWriteWithStaleEtag) {
  const std::string etag = CreateMutation("shop").etag();
  ABSL_ASSERT_OK(PutVariant("variant: {label: a}, etag: '" + etag + "'"));
  EXPECT_THAT(PutVariant("variant: {label: b}, etag: '" + etag + "'"),
              FailsWith(kAborted, "read it again"));
  EXPECT_THAT(
      MakeAdminClient().DeleteMutation(ParseProto<v1::DeleteMutationRequest>(
          "{name: shop, etag: '" + etag + "'}")),
      FailsWith(kAborted, "etag"));
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("a"));
}

TEST_F(ApiTest, ReturnsOriginalResponseForReplayAfterRestart) {
  CreateMutation("shop");
  const v1::VariantChange first_response =
      ValueOrThrow(PutVariant("variant: {label: a}, requestId: request-1"));
  ABSL_ASSERT_OK(MakeAdminClient().DeleteVariant(
      ParseProto<v1::DeleteVariantRequest>("{mutation: shop, label: a}")));
  daemon.Kill();
  daemon.Start();
  EXPECT_EQ(
      ValueOrThrow(PutVariant("variant: {label: a}, requestId: request-1"))
          .SerializeAsString(),
      first_response.SerializeAsString());
  EXPECT_THAT(GetStoredVariantLabels("shop"), IsEmpty());
  EXPECT_THAT(PutVariant("variant: {label: b}, requestId: request-1"),
              FailsWith(kInvalidArgument, "already used"));
}

TEST_F(ApiTest, WritesNothingWithValidateOnly) {
  CreateMutation("shop");
  EXPECT_EQ(
      ValueOrThrow(
          PutVariant(
              "variant: {label: a}, validateOnly: true, wait: WAIT_READY"))
          .outcome(),
      v1::OUTCOME_CREATED);
  EXPECT_THAT(PutVariant("variant: {label: A}, validateOnly: true"),
              FailsWith(kInvalidArgument, "variant.label"));
  EXPECT_EQ(ValueOrThrow(GetMutation("shop")).revision(), 1);
}

TEST_F(ApiTest, FailsWaitButKeepsWriteWhenOffline) {
  CreateMutation("shop");
  const absl::Status status =
      PutVariant("variant: {label: a}, wait: WAIT_APPLIED").status();
  EXPECT_THAT(status, FailsWith(kFailedPrecondition,
                                "is stored as revision 2, but variant a is not "
                                "applied: offline mode"));
  EXPECT_TRUE(WasStored(status));
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("a"));
}

TEST_F(ApiTest, KeepsConcurrentWritesToDifferentVariants) {
  CreateMutation("shop");
  std::vector<std::jthread> writers(16);
  for (int i = 0; i < 16; ++i) {
    writers[i] = std::jthread([&, i] {
      for (int j = 0; j < 5; ++j)
        ABSL_EXPECT_OK(
            PutVariant(absl::StrCat("variant: {label: v", i, "-", j, "}")));
    });
  }
  writers.clear();
  EXPECT_THAT(GetStoredVariantLabels("shop"), SizeIs(80));
}

TEST_F(ApiTest, AppliesManifestsAtomically) {
  v1::ApplyRequest request;
  ConvertJsonToMessage(MakeMutationManifest("valid"), *request.add_manifests());
  ConvertJsonToMessage(MakeMutationManifest("stale"), *request.add_manifests());
  request.add_etags("");
  request.add_etags("old");
  const absl::Status status = MakeAdminClient().Apply(request).status();
  EXPECT_THAT(status, FailsWith(kAborted, "default/stale"));
  EXPECT_EQ(DocumentOf(status), 1);
  EXPECT_EQ(FieldOf(status), "etag");
  EXPECT_EQ(GetStoredManifest("valid"), nullptr);
}

TEST_F(ApiTest, EnforcesSizeDepthAndVariantLimits) {
  const auto create_with = [&](const Json& extra) {
    v1::CreateMutationRequest request = MakeCreateRequest("big");
    ConvertJsonToMessage(
        {{"extra", extra}},
        *request.mutable_mutation()->mutable_spec()->mutable_deployment());
    return MakeAdminClient().CreateMutation(request).status();
  };
  EXPECT_THAT(create_with(std::string(1 << 20, 'x')),
              FailsWith(kInvalidArgument, "1 MiB"));
  EXPECT_THAT(create_with(std::string(17 << 20, 'x')),
              FailsWith(kResourceExhausted, "larger than max"));
  Json nested = 1;
  for (int level = 0; level < 22; ++level) nested = {{"a", nested}};
  EXPECT_THAT(create_with({{"a", nested}}),
              FailsWith(kInvalidArgument, "25 levels"));
  ABSL_EXPECT_OK(create_with(nested));
  EXPECT_THAT(GetStoredManifest("big"), Ne(nullptr));

  v1::CreateMutationRequest max_variants_request = MakeCreateRequest("shop");
  for (int i = 0; i < 1000; ++i)
    max_variants_request.mutable_mutation()
        ->mutable_spec()
        ->add_variants()
        ->set_label(absl::StrCat("v", i));
  ABSL_ASSERT_OK(MakeAdminClient().CreateMutation(max_variants_request));
  EXPECT_THAT(PutVariant("variant: {label: more}"),
              FailsWith(kInvalidArgument, "at most 1000 variants"));
}

TEST_F(ApiTest, PaginatesListAndFiltersByLabelSelector) {
  for (int i = 0; i < 7; ++i) {
    v1::CreateMutationRequest request = MakeCreateRequest(absl::StrCat("m", i));
    request.mutable_mutation()->set_namespace_(i < 5 ? "a" : "b");
    (*request.mutable_mutation()->mutable_labels())["odd"] =
        i % 2 == 1 ? "yes" : "no";
    ABSL_ASSERT_OK(MakeAdminClient().CreateMutation(request));
  }
  const auto list_names = [&](const std::string& request) {
    std::string joined;
    for (const v1::Mutation& mutation :
         ValueOrThrow(MakeAdminClient().ListMutations(
             ParseProto<v1::ListMutationsRequest>(request))))
      joined += mutation.name();
    return joined;
  };
  EXPECT_EQ(list_names("{pageSize: 2}"), "m0m1m2m3m4m5m6");
  EXPECT_EQ(list_names("{pageSize: 1, namespace: a, labelSelector: odd=yes}"),
            "m1m3");
  EXPECT_THAT(MakeAdminClient().ListMutations(
                  ParseProto<v1::ListMutationsRequest>("{pageToken: x}")),
              FailsWith(kInvalidArgument, "page_token"));
}

TEST_F(ApiTest, ResumesWatchAfterRestartAndCoalescesEvents) {
  for (const char* name : {"deleted", "old", "shop"}) CreateMutation(name);
  ABSL_ASSERT_OK(MakeAdminClient().DeleteMutation(
      ParseProto<v1::DeleteMutationRequest>("{name: deleted}")));
  std::string resume_token;
  EXPECT_THAT(WatchUntilSynced(resume_token),
              ElementsAre("PUT old", "PUT shop"));
  for (const char* label : {"a", "b", "c"})
    ABSL_ASSERT_OK(PutVariant(absl::StrCat("variant: {label: ", label, "}")));
  ASSERT_EQ(daemon.Stop(), 0);
  daemon.Start();
  ABSL_ASSERT_OK(MakeAdminClient().DeleteMutation(
      ParseProto<v1::DeleteMutationRequest>("{name: old}")));
  EXPECT_THAT(WatchUntilSynced(resume_token),
              ElementsAre("PUT shop", "DELETE old"));
  EXPECT_THAT(WatchUntilSynced(resume_token), IsEmpty());

  daemon.Kill();
  std::filesystem::remove_all(daemon.data_directory());
  daemon.Start();
  CreateMutation("new");
  EXPECT_THAT(WatchUntilSynced(resume_token), ElementsAre("RESET ", "PUT new"));
}

TEST_F(ApiTest, RetriesClientCallsAcrossServerRestart) {
  CreateMutation("shop");
  std::atomic<int64_t> revision = 0;
  const client::Client client = MakeAdminClient();
  const std::jthread watcher([&](const std::stop_token& stop) {
    ABSL_EXPECT_OK(
        client.WatchMutations({},
                              [&](const v1::WatchMutationsResponse& event) {
                                if (event.has_mutation())
                                  revision = event.mutation().revision();
                                return true;
                              },
                              {.stop = stop}));
  });
  ASSERT_WAIT_UNTIL(revision.load(), Eq(1));
  ASSERT_EQ(daemon.Stop(), 0);
  const std::jthread writer([&] {
    ABSL_EXPECT_OK(client.PutVariant(ParseProto<v1::PutVariantRequest>(
        "{mutation: shop, variant: {label: a}}")));
  });
  daemon.Start();
  ASSERT_WAIT_UNTIL(revision.load(), Eq(2));
}

TEST_F(ApiTest, RequiresTokenExceptForHealthAndReflection) {
  const auto run_grpcurl = [&](const std::string& argument) {
    return mutant::RunCommand(
        {{"grpcurl", "-plaintext", daemon.address(), argument}});
  };
  EXPECT_THAT(run_grpcurl("list"), ExitsWith(0, "mutant.v1.ResourceService"));
  EXPECT_THAT(run_grpcurl("grpc.health.v1.Health/Check"),
              ExitsWith(0, "SERVING"));
  const auto check_health = [&](const std::string& service) {
    return mutant::RunCommand(
        {{"grpcurl", "-plaintext", "-d", PrintJson({{"service", service}}),
          daemon.address(), "grpc.health.v1.Health/Check"}});
  };
  EXPECT_THAT(check_health("mutant.v1.KeyService"),
              ExitsWith(0, R"("SERVING")"));
  EXPECT_THAT(check_health("mutant.v1.Missing").standard_error,
              HasSubstr("NotFound"));
  int method_count = 0;
  for (const std::string_view service :
       absl::StrSplit(run_grpcurl("list").standard_output, '\n')) {
    if (!service.starts_with("mutant.")) continue;
    const std::string method_list =
        RunCommandOrThrow({{"grpcurl", "-plaintext", daemon.address(), "list",
                            std::string(service)}});
    for (const std::string_view method :
         absl::StrSplit(method_list, '\n', absl::SkipEmpty())) {
      EXPECT_THAT(run_grpcurl(std::string(method)).standard_error,
                  HasSubstr("Unauthenticated"))
          << method;
      ++method_count;
    }
  }
  EXPECT_GE(method_count, 14);
  EXPECT_THAT(GetMutation("shop", "wrong"),
              FailsWith(kUnauthenticated, "not known"));
}

TEST_F(ApiTest, ScopesResourceTokenToItsMutation) {
  CreateMutation("shop");
  CreateMutation("other");
  const std::string token = RotateToken("shop");
  const client::Client client = MakeClientWithToken(token);
  ABSL_EXPECT_OK(GetMutation("shop", token));
  ABSL_EXPECT_OK(PutVariant("variant: {label: a}", token));
  ABSL_EXPECT_OK(client.DeleteVariant(
      ParseProto<v1::DeleteVariantRequest>("{mutation: shop, label: a}")));

  const absl::Status denied = GetMutation("other", token).status();
  EXPECT_THAT(denied, FailsWith(kPermissionDenied, "resource token may only"));
  EXPECT_EQ(GetMutation("absent", token).status(), denied);
  EXPECT_EQ(client.ListMutations({}).status(), denied);
  EXPECT_EQ(client.WatchMutations({}, [](const auto&) { return false; }),
            denied);
  EXPECT_EQ(client.Apply({}).status(), denied);
  EXPECT_EQ(client
                .UpdateMutation(ParseProto<v1::UpdateMutationRequest>(
                    "{mutation: {name: shop}}"))
                .status(),
            denied);
  EXPECT_EQ(client.DeleteMutation(
                ParseProto<v1::DeleteMutationRequest>("{name: shop}")),
            denied);
  EXPECT_EQ(
      client.RotateToken(ParseProto<v1::RotateTokenRequest>("{name: shop}"))
          .status(),
      denied);

  ABSL_ASSERT_OK(MakeAdminClient().DeleteMutation(
      ParseProto<v1::DeleteMutationRequest>("{name: shop}")));
  CreateMutation("shop");
  EXPECT_THAT(GetMutation("shop", token), FailsWith(kUnauthenticated, ""));
}

TEST_F(ApiTest, EnforcesTokenPolicyOnResourceToken) {
  CreateMutation("shop",
                 "[{label: admins, instances: 60, env: {URL: '$(DB)'}}]");
  const std::string token = RotateToken("shop");
  EXPECT_THAT(PutVariant("variant: {label: a, env: {X: 'a$(DB)'}}", token),
              FailsWith(kPermissionDenied, "variant.env.X"));
  EXPECT_THAT(PutVariant("variant: {label: a, env: {DB: override}}", token),
              FailsWith(kPermissionDenied, "valueFrom"));
  EXPECT_THAT(PutVariant("variant: {label: a, instances: 41}", token),
              FailsWith(kPermissionDenied, "100 pods"));
  ABSL_EXPECT_OK(PutVariant("variant: {label: a, instances: 40}", token));
  ABSL_EXPECT_OK(PutVariant("variant: {label: a, instances: 90}"));
  ABSL_EXPECT_OK(PutVariant("variant: {label: admins, instances: 50}", token));
}

TEST_F(ApiTest, TerminatesWatchWhenItsTokenIsRotated) {
  CreateMutation("shop");
  const absl::Status status =
      MakeClientWithToken(RotateToken("shop"))
          .WatchMutations(ParseProto<v1::WatchMutationsRequest>(
                              "{namespace: default, name: shop}"),
                          [&](const v1::WatchMutationsResponse& event) {
                            if (event.type() == v1::EVENT_TYPE_SYNCED)
                              RotateToken("shop");
                            return true;
                          });
  EXPECT_THAT(status, FailsWith(kPermissionDenied, ""));
}

}  // namespace
}  // namespace mutant

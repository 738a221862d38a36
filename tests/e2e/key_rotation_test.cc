#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <string>

#include "absl/log/check.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "client/key_ring.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/e2e/fixture/published_schema.h"

namespace mutant {
namespace {

class KeyRotationTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }

  void CreateKeyRing(const std::string& spec) {
    auto request = ParseProto<v1::CreateControllerStateRequest>(
        absl::StrCat("{wait: WAIT_READY, controllerState: {namespace: ", ns,
                     ", name: sessions, spec: ", spec, "}}"));
    ASSERT_THAT(ValueOrThrow(MakeAdminClient().CreateControllerState(request))
                    .status()
                    .known(),
                SizeIs(1));
  }

  v1::PeerRequest MakePeerRequest(const std::string& name) const {
    return ParseProto<v1::PeerRequest>(absl::StrCat(
        "{namespace: ", ns, ", name: sessions, peer: ", name, "}"));
  }
  std::string GetToken() const {
    return GetSecretValue("sessions-token", "token");
  }
  Json GetStatus() const {
    return GetStoredManifest("sessions", "ControllerState")["status"];
  }
  std::string GetCurrentKeyId() const {
    return GetSecretValue("sessions-keys", "current-id");
  }
};

// Runs examples/sign_and_verify and sends it commands through a named pipe.
class PeerProcess {
 public:
  PeerProcess(const Daemon& daemon, const std::string& ns,
              const std::string& name, const std::string& token) {
    const std::string pipe_path = temp_directory_ / "input";
    PCHECK(mkfifo(pipe_path.c_str(), 0600) == 0);
    input_ = FileDescriptor(open(pipe_path.c_str(), O_RDWR | O_CLOEXEC));
    Command command = daemon.MakeMutantctlCommand({}, "", token);
    command.arguments = {"sh",
                         "-c",
                         R"(exec "$@" <"$0")",
                         pipe_path,
                         GetBuildOutputPath("examples/sign_and_verify"),
                         ns,
                         "sessions",
                         name};
    process_ = StartProcess(command);
  }

  std::string SendCommand(const std::string& line) {
    CHECK_OK(WriteAll(input_.get(), "pipe", line + "\n"));
    std::string response;
    WaitUntil("the peer's response", [&] {
      if (process_->Wait(absl::ZeroDuration()).has_value())
        throw std::runtime_error(process_->ReadStderr());
      response = process_->ReadStdout().substr(bytes_read_);
      return response.ends_with('\n');
    });
    bytes_read_ += response.size();
    response.pop_back();
    return response;
  }

 private:
  TempDirectory temp_directory_;
  FileDescriptor input_;
  std::unique_ptr<Process> process_;
  size_t bytes_read_ = 0;
};

TEST_F(KeyRotationTest, KeepsSignaturesVerifiableAcrossRotationsAndCrashes) {
  CreateKeyRing("{periodSeconds: 1, overlapSeconds: 1}");
  std::array<std::optional<PeerProcess>, 5> peers;
  const auto start_peer = [&](size_t i) {
    peers.at(i)
        .emplace(daemon, ns, absl::StrCat("peer-", i), GetToken())
        .SendCommand("sign hello");
  };
  for (size_t i = 0; i < peers.size(); ++i) start_peer(i);
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  std::set<std::string> signing_key_ids;
  int verified_count = 0;
  const absl::Time deadline = absl::Now() + absl::Minutes(5);
  while (signing_key_ids.size() <= 50) {
    ASSERT_LT(absl::Now(), deadline) << GetStatus();
    const absl::Time signed_at = absl::Now();
    const std::string signature =
        peers.at(random() % 5)->SendCommand("sign hello");
    signing_key_ids.insert(signature.substr(0, signature.find(' ')));
    for (std::optional<PeerProcess>& peer : peers) {
      const std::string response =
          peer->SendCommand("verify hello " + signature);
      // A signature is guaranteed to verify only for the overlap period.
      if (absl::Now() - signed_at >= absl::Seconds(1)) break;
      ASSERT_EQ(response, "good") << signature << " " << GetStatus();
      ++verified_count;
    }
    if (random() % 80 == 0) start_peer(random() % 5);
    if (random() % 400 == 0) {
      daemon.Kill();
      daemon.Start();
    }
    absl::SleepFor(absl::Milliseconds(10));
  }
  EXPECT_GT(verified_count, 1000);
  EXPECT_THAT(daemon.GetLog(), ContainsRegex("serving.*\n.*serving"));
}

TEST_F(KeyRotationTest, BlocksRotationUntilUnresponsivePeerIsRemoved) {
  CreateKeyRing("{overlapSeconds: 0}");
  const std::string first_key_id = GetCurrentKeyId();
  const std::unique_ptr<client::KeyRing> active_peer =
      ValueOrThrow(client::KeyRing::Join(MakeClientWithToken(GetToken()),
                                         MakePeerRequest("follower")));
  ABSL_ASSERT_OK(
      MakeClientWithToken(GetToken()).FetchKeys(MakePeerRequest("silent")));
  EXPECT_THAT(RunMutantctl({"keys", "rotate", "sessions"}, "", GetToken()),
              ExitsWith(1, "resource token may only"));
  ASSERT_THAT(RunMutantctl({"keys", "rotate", "sessions"}),
              ExitsWith(0, "due for rotation"));
  ASSERT_WAIT_UNTIL(GetStatus()["heldUpBy"], Eq(ParseYamlValue("[silent]")));
  EXPECT_THAT(RunMutantctl({"keys", "status", "sessions"}).standard_output,
              AllOf(HasSubstr("Distributing"), ContainsRegex("silent .* yes")));
  EXPECT_THAT(
      FetchHttpBody("/metrics"),
      HasSubstr(
          "mutantd_rotation_due_timestamp_seconds{kind=\"ControllerState\""));
  ABSL_EXPECT_OK(CheckPublishedSchema(
      control_plane, GetLiveObject(kControllerStates, "sessions")));
  EXPECT_EQ(active_peer->Signing().id, first_key_id);

  ASSERT_THAT(RunMutantctl({"keys", "remove-peer", "sessions", "silent"}),
              ExitsWith(0, "removed"));
  ASSERT_WAIT_UNTIL(active_peer->Find(first_key_id).has_value(), Eq(false));
  const client::KeyRing::Key revoked_key = active_peer->Signing();
  EXPECT_EQ(revoked_key.value, GetSecretValue("sessions-keys", "current"));
  ASSERT_THAT(RunMutantctl({"keys", "revoke", "sessions", revoked_key.id}),
              ExitsWith(0, "revoked"));
  ASSERT_WAIT_UNTIL(active_peer->Find(revoked_key.id).has_value(), Eq(false));
  EXPECT_THAT(DumpNonSecretState(), Not(HasSubstr(revoked_key.value)));
  EXPECT_THAT(DumpNonSecretState(),
              Not(HasSubstr(active_peer->Signing().value)));
}

TEST_F(KeyRotationTest, BlocksRotationUntilVariantRolloutsComplete) {
  ASSERT_THAT(RunMutantctl({"apply", "-f", "examples/sessions.yaml", "--wait"}),
              ExitsWith(0, "2/2"));
  PatchWithKubectl("controllerstate/sessions",
                   "[{op: replace, path: /spec/overlapSeconds, value: 0}]");
  const std::string first_key_id = GetCurrentKeyId();
  RunMutantctl({"keys", "rotate", "sessions"});
  ASSERT_WAIT_UNTIL(GetCurrentKeyId(), Ne(first_key_id));
  ASSERT_WAIT_UNTIL(GetStatus()["known"], SizeIs(1));
  const std::string second_key_id = GetCurrentKeyId();
  ASSERT_WAIT_UNTIL(
      GetDeploymentField("portal-us", "/spec/template/metadata/annotations")
          .dump(),
      AllOf(HasSubstr(second_key_id), Not(HasSubstr(first_key_id))));

  RunMutantctl({"variant", "set", "portal", "us", "--image", "never-starts"});
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("portal", "us"),
                    HasSubstr("Progressing"));
  RunMutantctl({"keys", "rotate", "sessions"});
  ASSERT_WAIT_UNTIL(GetStringListAt(GetStatus(), {"heldUpBy"}),
                    Contains("deployment/portal-us"));
  WaitForWritesToStop();
  EXPECT_EQ(GetCurrentKeyId(), second_key_id);
  RunMutantctl({"variant", "set", "portal", "us", "--image", ""});
  ASSERT_WAIT_UNTIL(GetCurrentKeyId(), Ne(second_key_id));
}

TEST_F(KeyRotationTest, BlocksRotationUntilPodsThatMountSecretAreRecreated) {
  CreateKeyRing("{overlapSeconds: 0}");
  const std::string first_key_id = GetCurrentKeyId();
  const Json pod_template = ParseYamlValue(R"(
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db}]
      volumes: [{name: keys, secret: {secretName: sessions-keys}}])");
  Json stateful_set = ParseYamlValue(
      "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, "
      "spec: {serviceName: db, selector: {matchLabels: {app: db}}}}");
  stateful_set["spec"]["template"] = pod_template;
  ApplyWithKubectl(stateful_set);
  // Neither a pod that reloads the keys nor a finished pod is a peer.
  Json pod = ParseYamlValue(
      "{apiVersion: v1, kind: Pod, metadata: {name: reloading, "
      "annotations: {mutantops.neiam.org/reloads-keys: 'true'}}}");
  pod["spec"] = pod_template["spec"];
  ApplyWithKubectl(pod);
  pod["metadata"] = {{"name", "finished"}};
  pod["spec"]["restartPolicy"] = "Never";
  ApplyWithKubectl(pod);
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), SizeIs(3));

  ASSERT_THAT(RunMutantctl({"keys", "rotate", "sessions"}),
              ExitsWith(0, "due for rotation"));
  for (const std::string phase : {"Distributing", "Retiring"}) {
    ASSERT_WAIT_UNTIL(GetStatus()["phase"], Eq(phase));
    // The pause also exceeds the 1 s resolution of creationTimestamp.
    WaitForWritesToStop();
    ASSERT_EQ(GetStatus()["phase"], phase);
    EXPECT_EQ(GetStatus()["heldUpBy"], ParseYamlValue("[pod/db-0]"));
    EXPECT_EQ(GetCurrentKeyId() == first_key_id, phase == "Distributing");
    EXPECT_THAT(GetSecretValue("sessions-keys", "keys"),
                HasSubstr(first_key_id));
    EXPECT_THAT(RunMutantctl({"keys", "remove-peer", "sessions", "pod/db-0"}),
                ExitsWith(1, "delete the pod"));
    RunKubectl({"delete", "pod", "db-0"});
  }
  ASSERT_WAIT_UNTIL(GetSecretValue("sessions-keys", "keys"),
                    Not(HasSubstr(first_key_id)));
}

TEST_F(KeyRotationTest, PreservesStatusWithoutSecretAndSecretWithoutResource) {
  const std::string key = "an-existing-signing-key";
  ASSERT_THAT(
      RunMutantctl({"keys", "import", "sessions", "--from-file", "v1=-"},
                   key + "\r\n"),
      ExitsWith(0, "has key v1"));
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kControllerStates, "sessions")["status"]["current"],
      Eq("v1"));
  EXPECT_EQ(GetSecretValue("sessions-keys", "keys"),
            absl::StrCat(R"({"v1":")", key, R"("})"));
  EXPECT_THAT(
      RunMutantctl({"keys", "import", "sessions", "--from-file", "v2=-"}, key),
      ExitsWith(1, "already has keys"));

  RunKubectl({"delete", "secret", "sessions-keys"});
  ASSERT_WAIT_UNTIL(
      GetStatus()["message"].dump(),
      HasSubstr("lists key IDs that Secret sessions-keys does not "
                "contain: v1"));
  WaitForWritesToStop();
  EXPECT_EQ(GetLiveObject(kSecrets, "sessions-keys"), nullptr);
  EXPECT_EQ(GetLiveObject(kControllerStates, "sessions")["status"]["current"],
            "v1");
  RunMutantctl({"keys", "import", "sessions", "--from-file", "v1=-"}, key);
  ASSERT_WAIT_UNTIL(GetStatus()["current"], Eq("v1"));

  const auto identity_fields =
      absl::StrCat("namespace: ", ns, ", name: sessions");
  EXPECT_EQ(
      ValueOrThrow(MakeAdminClient().UpdateControllerState(
                       ParseProto<v1::UpdateControllerStateRequest>(
                           absl::StrCat("{controllerState: {", identity_fields,
                                        ", spec: {periodSeconds: 9999}}}"))))
          .spec()
          .period_seconds(),
      9999);
  EXPECT_THAT(ValueOrThrow(MakeAdminClient().ListControllerStates({})),
              SizeIs(1));
  ABSL_ASSERT_OK(MakeAdminClient().DeleteControllerState(
      ParseProto<v1::DeleteControllerStateRequest>(
          absl::StrCat("{", identity_fields, ", wait: WAIT_APPLIED}"))));
  ASSERT_WAIT_UNTIL(GetLiveObject(kSecrets, "sessions-token"), Eq(nullptr));
  EXPECT_EQ(GetCurrentKeyId(), "v1");
}

TEST_F(KeyRotationTest, DoesNotModifyUnmanagedSecret) {
  RunKubectl({"create", "secret", "generic", "sessions-keys",
              "--from-literal=current=theirs"});
  ApplyWithKubectl(LoadExampleManifest("sessions.yaml"));
  ASSERT_WAIT_UNTIL(GetStatus()["message"].dump(),
                    HasSubstr("is not managed by this resource"));
  EXPECT_THAT(MakeAdminClient().FetchKeys(MakePeerRequest("a")),
              FailsWith(kFailedPrecondition, "not a key ring"));
  EXPECT_EQ(GetLiveObject(kSecrets, "sessions-keys")["data"].size(), 1);
}

}  // namespace
}  // namespace mutant

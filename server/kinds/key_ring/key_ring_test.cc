#include "server/kinds/key_ring/key_ring.h"

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant::planner::key_ring {
namespace {

constexpr RotationSchedule kSchedule = {absl::Seconds(10), absl::Seconds(5)};

// Simulates peers that fetch keys, activate them and report their state, each
// after a random delay, and that crash and restart.
class RotationSimulation {
 public:
  explicit RotationSimulation(unsigned seed) : random_(seed) {}

  void RunRandomEvent() {
    const std::string name = absl::StrCat("peer-", random_() % 4);
    SimulatedPeer& peer = peers_[name];
    switch (random_() % 12) {
      case 0:
        now_ += absl::Seconds(random_() % 4);
        break;
      case 1:
        if (random_() % 10 == 0) peer = {};
        break;
      case 2:
      case 3:
        ring_.peers.emplace(name, Peer{ring_.current_key_id});
        peer.fetched_ring = ring_;
        break;
      case 4:
      case 5:
        if (peer.fetched_ring.has_value())
          pending_reports_.emplace_back(
              name, *(peer.active_ring =
                          std::exchange(peer.fetched_ring, std::nullopt)));
        break;
      case 6:
      case 7:
      case 8:
        DeliverOneReport();
        break;
      case 9:
        if (random_() % 10 == 0) ring_.rotation_requested_at = now_;
        break;
      default:
        if (ring_.GetNextStepTime(ring_.peers, kSchedule) <= now_)
          ring_.AdvanceRotation(now_);
    }
    ring_ = ValueOrThrow(KeyRing::FromSecret(ring_.ToSecret("ring")));
  }

  void CheckInvariants() {
    for (const auto& [name, signer] : peers_) {
      if (signer.active_ring.has_value())
        last_signed_at_[signer.active_ring->current_key_id] = now_;
    }
    for (const auto& [id, time] : last_signed_at_) {
      if (time + kSchedule.overlap > now_) {
        ASSERT_TRUE(ring_.keys.contains(id))
            << id << " was deleted during the overlap period";
      }
    }
    for (const auto& [name, verifier] : peers_) {
      if (!verifier.active_ring.has_value()) continue;
      ASSERT_TRUE(verifier.active_ring->keys.contains(ring_.current_key_id))
          << ring_.current_key_id << " became the signing key before " << name
          << " received it";
      for (const auto& [signer_name, signer] : peers_) {
        if (signer.active_ring.has_value()) {
          ASSERT_TRUE(verifier.active_ring->keys.contains(
              signer.active_ring->current_key_id))
              << name << " cannot verify signatures of " << signer_name;
        }
      }
    }
  }

  int64_t rotation_count() const { return ring_.last_serial - 1; }

 private:
  struct SimulatedPeer {
    std::optional<KeyRing> fetched_ring;
    std::optional<KeyRing> active_ring;
  };

  // Reports may be delivered out of order, even those of one peer.
  void DeliverOneReport() {
    if (pending_reports_.empty()) return;
    const auto report = pending_reports_.begin() +
                        static_cast<int>(random_() % pending_reports_.size());
    ring_.peers[report->first] = ring_.MakePeerState(
        report->second.current_key_id,
        GetStringListAt(report->second.MakeKeyIdsJson(), {"known"}));
    pending_reports_.erase(report);
  }

  std::mt19937 random_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  KeyRing ring_ = KeyRing::Create(now_);
  std::map<std::string, SimulatedPeer> peers_;
  std::vector<std::pair<std::string, KeyRing>> pending_reports_;
  std::map<std::string, absl::Time> last_signed_at_;
};

TEST(KeyRingTest, KeepsSignaturesVerifiableWithRandomEvents) {
  int64_t rotation_count = 0;
  for (unsigned seed = 1; seed <= 10; ++seed) {
    RotationSimulation simulation(seed);
    for (int tick = 0; tick < 2000; ++tick) {
      simulation.RunRandomEvent();
      ASSERT_NO_FATAL_FAILURE(simulation.CheckInvariants())
          << "seed " << seed << ", tick " << tick;
    }
    rotation_count += simulation.rotation_count();
  }
  EXPECT_GT(rotation_count, 30);
}

TEST(KeyRingTest, PromotesNextKeyWhenSigningKeyIsRevoked) {
  KeyRing ring =
      KeyRing::Create(absl::UnixEpoch(), {{"leaked", "0123456789abcdef"}});
  ring.peers["silent"] = {"leaked"};
  ring.AdvanceRotation(absl::UnixEpoch());
  const std::string next_key_id = ring.next_key_id;
  EXPECT_EQ(ring.GetNextStepTime(ring.peers, kSchedule),
            absl::InfiniteFuture());
  ring.RevokeKey("leaked", absl::UnixEpoch());
  EXPECT_EQ(ring.current_key_id, next_key_id);
  EXPECT_EQ(ring.keys.size(), 1);
  EXPECT_TRUE(ring.HasEverContained("leaked"));
}

TEST(KeyRingTest, DefersRequestedRotationUntilOverlapEnds) {
  const absl::Time start = absl::UnixEpoch();
  KeyRing ring = KeyRing::Create(start);
  for (int step = 0; step < 3; ++step) ring.AdvanceRotation(start);
  ASSERT_EQ(ring.phase(), KeyRing::kRetiring);
  EXPECT_EQ(ring.GetRotationDueTime(kSchedule), start + kSchedule.period);
  ring.rotation_requested_at = start + absl::Seconds(1);
  EXPECT_EQ(ring.GetRotationDueTime(kSchedule), start + kSchedule.overlap);
}

}  // namespace
}  // namespace mutant::planner::key_ring

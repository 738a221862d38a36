#include "server/service/write/idempotency.h"

#include <vector>

#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"

namespace mutant::service {
namespace {

// A response as the format 1 release stored it.
constexpr char kFormat1Response[] =
    R"([["Mutation","upgrade","shop",1,"1695f8",3,"8a1428",2,"Offline","only stored",)"
    R"(false,true,["variant eu"],{"instances":1,"label":"pending"}]])";

TEST(IdempotencyTest, ReadsAndWritesFormat1Record) {
  const WriteOptions options = {.author = {"test"}, .request_digest = "digest"};
  const std::vector<ResourceChange> changes =
      ValueOrThrow(ReplayChanges({"digest", kFormat1Response}, options));
  const ResourceChange& change = changes.at(0);
  EXPECT_EQ(change.key, (Key{"Mutation", "upgrade", "shop"}));
  EXPECT_EQ(change.outcome, ResourceChange::kCreated);
  EXPECT_EQ(change.incarnation, "1695f8");
  EXPECT_EQ(change.revision, 3);
  EXPECT_EQ(change.etag, "8a1428");
  EXPECT_EQ(change.progress.phase, Progress::kBlocked);
  EXPECT_EQ(change.progress.reason, "Offline");
  EXPECT_EQ(change.progress.message, "only stored");
  EXPECT_FALSE(change.progress.applied);
  EXPECT_TRUE(change.progress.is_terminal);
  EXPECT_THAT(change.retained, ::testing::ElementsAre("variant eu"));
  EXPECT_EQ(GetStringAt(change.detail, {"label"}), "pending");
  // The current format appends the notes.
  Json expected = ParseJsonOrNull(kFormat1Response);
  expected[0].push_back(Json::array());
  EXPECT_EQ(ParseJsonOrNull(MakeIdempotencyRecord(options, changes).response),
            expected);
}

TEST(IdempotencyTest, RejectsRecordOfDifferentRequest) {
  EXPECT_THAT(ReplayChanges({"digest", kFormat1Response},
                            {.author = {"test"}, .request_digest = "other"})
                  .status(),
              FailsWith(kInvalidArgument, "request_id"));
}

}  // namespace
}  // namespace mutant::service

#include "server/service/watch/label_selector.h"

#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant::service {
namespace {

TEST(LabelSelectorTest, FollowsKubernetesMatchingRules) {
  const StringMap labels = {{"a", "1"}, {"x.io/b", "2"}, {"e", ""}};
  for (const char* text :
       {"", " ", "a", "a=1", "a==1", " a = 1 , x.io/b in (2, 3) ", "c!=1",
        "c notin (1)", "!c", "e="}) {
    EXPECT_TRUE(ValueOrThrow(LabelSelector::Parse(text)).Matches(labels))
        << text;
  }
  for (const char* text : {"c", "a=2", "a!=1", "!a", "a notin (1,2)", "a=1,c=1",
                           "c=", "a=", "a in ()"}) {
    EXPECT_FALSE(ValueOrThrow(LabelSelector::Parse(text)).Matches(labels))
        << text;
  }
}

TEST(LabelSelectorTest, RejectsMalformedSelectors) {
  for (const char* text : {"a=1,", ",", "a in 1", "a in (1", "!a=1", "a b",
                           "a=b=c", "=1", "a=$", "a>1"}) {
    EXPECT_THAT(LabelSelector::Parse(text),
                FailsWith(kInvalidArgument, "label_selector: "))
        << text;
  }
}

}  // namespace
}  // namespace mutant::service

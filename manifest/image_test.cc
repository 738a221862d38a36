#include "manifest/image.h"

#include <string>

#include "absl/strings/str_join.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant {
namespace {

std::string FormatComponents(const std::string& text) {
  const ImageReference image = ValueOrThrow(ImageReference::Parse(text));
  return absl::StrJoin({image.registry, image.path, image.tag, image.digest},
                       " ");
}

TEST(ImageTest, ParsesReferencesLikeDocker) {
  const std::string digest = "sha256:" + std::string(64, 'a');
  EXPECT_EQ(FormatComponents("nginx"), "docker.io library/nginx  ");
  EXPECT_EQ(FormatComponents("team/app:1.2"), "docker.io team/app 1.2 ");
  EXPECT_EQ(FormatComponents("index.docker.io/nginx"),
            "docker.io library/nginx  ");
  EXPECT_EQ(FormatComponents("reg.test:5000/app"), "reg.test:5000 app  ");
  EXPECT_EQ(FormatComponents("localhost/a/b_c"), "localhost a/b_c  ");
  EXPECT_EQ(FormatComponents("[::1]:5000/app:v"), "[::1]:5000 app v ");
  EXPECT_EQ(FormatComponents("nginx:5000"), "docker.io library/nginx 5000 ");
  EXPECT_EQ(FormatComponents("reg.test/app:v1@" + digest),
            "reg.test app v1 " + digest);
}

TEST(ImageTest, RejectsMalformedAndUrlUnsafeReferences) {
  for (const char* text :
       {"", "App", "a b", "reg.test/../x", "reg.test/a?b", "u@reg.test/a",
        "a:", "a@sha256:1", "https://reg.test/a"}) {
    EXPECT_THAT(ImageReference::Parse(text),
                FailsWith(kInvalidArgument, "is not a valid image reference"))
        << text;
  }
}

}  // namespace
}  // namespace mutant

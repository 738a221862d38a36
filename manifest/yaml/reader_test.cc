#include "manifest/yaml/reader.h"

#include <cstddef>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/yaml/writer.h"

namespace mutant {
namespace {

absl::StatusOr<Json> ParseValues(const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<Document> documents,
                   ParseDocuments(text, "f.yaml"));
  Json values = Json::array();
  for (const Document& document : documents) values.push_back(document.value);
  return values;
}

Json ParseScalar(const std::string& scalar) {
  return ValueOrThrow(ParseValues("v: " + scalar))[0]["v"];
}

TEST(ReaderTest, ParsesEquivalentSyntaxesToEqualValues) {
  const Json expected = ValueOrThrow(
      ParseValues("kind: A\ntext: |\n  one\n  two\n---\nkind: B\n"));
  ASSERT_EQ(expected,
            R"([{"kind": "A", "text": "one\ntwo\n"}, {"kind": "B"}])"_json);
  for (const char* text : {
           "\xEF\xBB\xBFkind: A\ntext: |\n  one\n  two\n---\nkind: B",
           "kind: A\r\ntext: |\r\n  one\r\n  two\r\n---\r\nkind: B\r\n",
           "# head\n---\n---\nkind: A # why\ntext: \"one\\ntwo\\n\"\n---\n# "
           "none\n---\nkind: B\n...\n",
           "kind: List\nitems:\n- {kind: A, text: \"one\\ntwo\\n\"}\n- kind: "
           "B\n",
           "{\n\t\"kind\":\"A\",\n\t\"text\":\"one\\ntwo\\n\"\n}\n{\"kind\":"
           "\"B\"}",
       }) {
    EXPECT_EQ(ValueOrThrow(ParseValues(text)), expected) << text;
  }
}

TEST(ReaderTest, ResolvesScalarsLikeKubectl) {
  for (const auto& [text, value] : std::vector<std::pair<std::string, Json>>{
           {"0440", 288},      {"0o440", 288},
           {"0x1F", 31},       {"-0b11", -3},
           {"1_000", 1000},    {"08", 8},
           {"1.0", 1},         {"1e3", 1000},
           {".5", 0.5},        {"yes", true},
           {"off", false},     {"N", false},
           {"~", nullptr},     {"", nullptr},
           {"'off'", "off"},   {"\"007\"", "007"},
           {"'1.10'", "1.10"}, {"''", ""},
           {"'null'", "null"}, {"1.2.3", "1.2.3"},
           {"12:30", "12:30"}, {"2024-01-02", "2024-01-02"},
           {"!!str 1", "1"},   {"yEs", "yEs"},
           {"0x", "0x"},       {"1000680000", 1000680000}}) {
    EXPECT_EQ(PrintJson(ParseScalar(text)), PrintJson(value)) << text;
  }
}

TEST(ReaderTest, DecodesJsonSurrogatePairs) {
  EXPECT_EQ(ValueOrThrow(ParseValues(
                R"({"v": "\ud83d\ude00 \\ud83d\\ude00 \u00e9 \/"})"))[0]["v"],
            "😀 \\ud83d\\ude00 é /");
}

TEST(ReaderTest, PrefersExplicitKeysOverMergedKeys) {
  EXPECT_EQ(ValueOrThrow(ParseValues(
                "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc:\n  p: 3\n  "
                "<<: [*a, *b]\n"))[0]["c"],
            R"({"p": 3, "q": 1, "r": 2})"_json);
}

TEST(ReaderTest, RejectsExponentialAliasExpansion) {
  std::string yaml = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 20; ++i) {
    absl::StrAppend(
        &yaml, "a", i, ": &a", i, " [",
        absl::StrJoin(std::vector(9, absl::StrCat("*a", i - 1)), ","), "]\n");
    if (i == 5) {
      EXPECT_THAT(ParseValues(yaml), FailsWith(kInvalidArgument, "1 MiB"));
    }
  }
  EXPECT_THAT(ParseValues(yaml),
              FailsWith(kInvalidArgument, "aliases expanded"));
}

TEST(ReaderTest, RejectsInvalidFilesWithLineNumber) {
  for (const auto& [text, error] :
       std::vector<std::pair<std::string, std::string>>{
           {"a: 1\nb: 2\na: 3\n",
            R"(f.yaml:3: the key "a" is already set on line 1)"},
           {"a:\n\tb: 1\n", "f.yaml:2: "},
           {"a:\n\tb: 1\n", "tab"},
           {"a:\n  b: 1\n\tc: 2\n", "f.yaml:3: "},
           {"a:\n  b: 1\n  \tc: 2\n", "tab"},
           {"a:\n\t- b\n", "tab"},
           {"a: 1\nenv: {N: x}\n", "f.yaml:2: the key N is parsed as false"},
           {"a: 1\nb: 9007199254740993\n",
            "f.yaml:2: b: is a number that cannot"},
           {"a: .inf\n", "f.yaml:1: a: is a number"},
           {"a: 1\nb: caf\xE9\n", "f.yaml:2: the text is not valid UTF-8"},
           {"a: {{ .Values.x }}\n", "template"},
           {"a: &a [*a]\n", "alias"},
           {"a: 1\nb: \"open\nc: 2\n", "unterminated quoted string"},
           {"a: !Ref x\n", "tag"},
           {"{a: 1},\n", "f.yaml:1: "},
           {"- a\n", "expected a map"},
           {"a: " + std::string(25, '[') + std::string(25, ']'), "25 levels"},
           {"a: " + std::string(100000, '['), "25 levels"}}) {
    EXPECT_THAT(ParseValues(text), FailsWith(kInvalidArgument, error))
        << text.substr(0, 80);
  }
  ABSL_EXPECT_OK(
      ParseValues("a: " + std::string(24, '[') + std::string(24, ']')));
}

TEST(ReaderTest, ReportsLineOfFieldOrNearestAncestor) {
  const Document document = ValueOrThrow(ParseDocuments(
      "a: 1\n---\nlist:\n- k: 1\n- k: 2\n  a.b: 3\n", "f.yaml"))[1];
  EXPECT_EQ(document.PrependSourceLocation(FieldError("list[1].a.b", "bad"))
                .message(),
            "f.yaml:6: list[1].a.b: bad");
  EXPECT_EQ(document.PrependSourceLocation(FieldError("list[1].gone", "bad"))
                .message(),
            "f.yaml:5: list[1].gone: bad");
}

TEST(WriterTest, RoundTripsRandomValues) {
  const std::vector<std::string> fragments = {"off",
                                              "007",
                                              "1.10",
                                              "",
                                              "~",
                                              "null",
                                              "y",
                                              "a",
                                              " ",
                                              ": ",
                                              ":",
                                              " #",
                                              "\n",
                                              "\t",
                                              "\r",
                                              "'",
                                              "\"",
                                              "\\",
                                              "é",
                                              "😀",
                                              "\u0085",
                                              "\u00a0",
                                              "\u2028",
                                              "-",
                                              "<<",
                                              "*",
                                              "{",
                                              ",",
                                              std::string(1, '\0'),
                                              "\x1b"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto generate_string = [&] {
    std::string result;
    for (size_t n = random() % 4; n > 0; --n)
      result += fragments[random() % fragments.size()];
    return result;
  };
  for (int i = 0; i < 2000; ++i) {
    Json value = {{"other",
                   {generate_string(), 1, -2.5, true, nullptr, Json::array(),
                    Json::object()}}};
    value[generate_string()] = generate_string();
    ASSERT_EQ(ParseValues(PrintYaml(value)),
              absl::StatusOr<Json>(Json::array({value})))
        << PrintYaml(value);
  }
}

TEST(ReaderDiagnosticsTest, AcceptsCrLineEndingsAndDiagnosesPasteErrors) {
  EXPECT_EQ(
      PrintJson(
          ValueOrThrow(ParseDocuments("# note\ra: 1\rb: 2\r", "f"))[0].value),
      R"({"a":1,"b":2})");
  EXPECT_THAT(ParseDocuments("a:\u00a01\nb: 2\n", "f"),
              FailsWith(kInvalidArgument, "line 1 has a no-break space"));
  EXPECT_THAT(ParseDocuments("```yaml\na: 1\n```\n", "f"),
              FailsWith(kInvalidArgument, "Markdown fence"));
}

TEST(ReaderTest, ReadsConcatenatedFilesWithByteOrderMarks) {
  EXPECT_EQ(ValueOrThrow(ParseValues("\uFEFFkind: A\n---\n\uFEFFkind: B\n")),
            R"([{"kind": "A"}, {"kind": "B"}])"_json);
}

TEST(ReaderTest, DecodesNonBreakingSpaceAndNextLineEscapes) {
  EXPECT_EQ(ParseScalar(R"("a\_b\Nc\\_")"), "a\u00A0b\u0085c\\_");
}

}  // namespace
}  // namespace mutant

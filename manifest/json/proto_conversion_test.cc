#include "manifest/json/proto_conversion.h"

#include <limits>

#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant {
namespace {

TEST(ProtoConversionTest, PreservesIntegerType) {
  const Json value =
      R"({"a": [0.5, null, true, "x", {}], "runAsUser": 1000680000})"_json;
  google::protobuf::Struct message;
  ConvertJsonToMessage(value, message);
  EXPECT_EQ(PrintJson(ValueOrThrow(ConvertMessageToJson(message))),
            R"({"a":[0.5,null,true,"x",{}],"runAsUser":1000680000})");
}

TEST(ProtoConversionTest, RejectsNumbersOutsideExactIntegerRange) {
  for (const double number :
       {9007199254740992.0, -1e300, std::numeric_limits<double>::quiet_NaN()}) {
    google::protobuf::Struct message;
    (*message.mutable_fields())["a"]
        .mutable_list_value()
        ->add_values()
        ->set_number_value(number);
    EXPECT_THAT(ConvertMessageToJson(message),
                FailsWith(kInvalidArgument, "a[0]: is a number"));
  }
}

}  // namespace
}  // namespace mutant

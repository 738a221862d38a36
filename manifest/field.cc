#include "manifest/field.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"

namespace mutant {
namespace {

std::string DescribeValue(const Json& value) {
  if (value.is_string())
    return absl::StrCat("the string ", QuoteString(GetStringAt(value, {})));
  if (value.is_object()) return "a map";
  if (value.is_array()) return "a list";
  return absl::StrCat("the ", value.type_name(), " ", PrintJson(value));
}

}  // namespace

Field Field::operator[](std::string_view key) const {
  return Field(GetValueAt(*value_, {key}), FieldPath(path_, key));
}

absl::Status Field::MakeError(std::string_view message) const {
  return FieldError(path_, message);
}

absl::Status Field::MakeTypeError(std::string_view expected_type) const {
  if (!present()) return MakeError("is required");
  return MakeError(absl::StrCat("must be ", expected_type, ", got ",
                                DescribeValue(*value_)));
}

absl::Status Field::CheckObject() const {
  return value_->is_object() ? absl::OkStatus() : MakeTypeError("a map");
}

absl::Status Field::CheckOptionalObject() const {
  return present() ? CheckObject() : absl::OkStatus();
}

absl::StatusOr<std::string> Field::GetString() const {
  if (value_->is_string()) return GetStringAt(*value_, {});
  if (value_->is_number() || value_->is_boolean()) {
    return MakeError(absl::StrCat("must be a string, got ",
                                  DescribeValue(*value_),
                                  "; put it in quotes"));
  }
  return MakeTypeError("a string");
}

absl::StatusOr<std::string> Field::GetOptionalString() const {
  if (!present()) return "";
  return GetString();
}

absl::StatusOr<int64_t> Field::GetInteger(int64_t min_value,
                                          int64_t max_value) const {
  if (!value_->is_number_integer()) return MakeTypeError("an integer");
  const int64_t number = GetIntAt(*value_, {});
  if (number < min_value || number > max_value) {
    return MakeError(absl::StrCat("must be from ", min_value, " to ", max_value,
                                  ", got ", number));
  }
  return number;
}

absl::StatusOr<int64_t> Field::GetIntegerOrDefault(int64_t default_value,
                                                   int64_t min_value) const {
  if (!present()) return default_value;
  return GetInteger(min_value, std::numeric_limits<int32_t>::max());
}

absl::StatusOr<bool> Field::GetBoolean() const {
  if (present() && !value_->is_boolean()) return MakeTypeError("true or false");
  return GetBoolAt(*value_, {});
}

absl::Status Field::CheckKnownKeys(
    const std::vector<std::string_view>& known_keys) const {
  if (!present()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckObject());
  for (const auto& [key, item] : value_->get_ref<const Json::object_t&>()) {
    if (!std::ranges::contains(known_keys, key)) {
      return (*this)[key].MakeError(
          absl::StrCat("unknown field; supported fields: ",
                       absl::StrJoin(known_keys, ", ")));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Field>> Field::GetList() const {
  if (present() && !value_->is_array()) return MakeTypeError("a list");
  std::vector<Field> items;
  items.reserve(value_->size());
  for (const Json& item : *value_)
    items.emplace_back(item, FieldPath(path_, items.size()));
  return items;
}

absl::StatusOr<std::vector<std::string>> Field::GetStringList() const {
  ASSIGN_OR_RETURN(const std::vector<Field> items, GetList());
  std::vector<std::string> strings;
  for (const Field& item : items) {
    ASSIGN_OR_RETURN(strings.emplace_back(), item.GetString());
  }
  return strings;
}

absl::StatusOr<StringMap> Field::GetStringMap() const {
  if (!present()) return StringMap();
  RETURN_IF_ERROR(CheckObject());
  for (const auto& [key, item] : value_->get_ref<const Json::object_t&>()) {
    if (item.is_null())
      return (*this)[key].MakeError(
          R"(has no value; use "" for an empty string)");
    if (!item.is_string()) return (*this)[key].GetString().status();
  }
  return GetStringMapAt(*value_, {});
}

}  // namespace mutant

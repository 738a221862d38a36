#include "manifest/field_error.h"

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace mutant {
namespace {

constexpr std::string_view kFieldPayload = "mutant/field";
constexpr std::string_view kDocumentPayload = "mutant/document";
constexpr std::string_view kStoredPayload = "mutant/stored";

std::string GetPayloadString(const absl::Status& status,
                             std::string_view name) {
  return std::string(status.GetPayload(name).value_or(absl::Cord()));
}

}  // namespace

absl::Status FieldError(std::string_view field, std::string_view message,
                        absl::StatusCode code) {
  absl::Status status(code, field.empty() ? std::string(message)
                                          : absl::StrCat(field, ": ", message));
  SetField(status, field);
  return status;
}

std::string FieldOf(const absl::Status& status) {
  return GetPayloadString(status, kFieldPayload);
}

void SetField(absl::Status& status, std::string_view field) {
  if (!field.empty()) status.SetPayload(kFieldPayload, absl::Cord(field));
}

std::optional<int> DocumentOf(const absl::Status& status) {
  int index = 0;
  if (!absl::SimpleAtoi(GetPayloadString(status, kDocumentPayload), &index))
    return std::nullopt;
  return index;
}

absl::Status InDocument(absl::Status status, int index) {
  status.SetPayload(kDocumentPayload, absl::Cord(absl::StrCat(index)));
  return status;
}

bool WasStored(const absl::Status& status) {
  return status.GetPayload(kStoredPayload).has_value();
}

absl::Status AfterStoring(absl::Status status) {
  status.SetPayload(kStoredPayload, absl::Cord());
  return status;
}

absl::Status WithContext(std::string_view context, const absl::Status& status) {
  absl::Status result(status.code(),
                      absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload([&](std::string_view name, const absl::Cord& payload) {
    result.SetPayload(name, payload);
  });
  return result;
}

absl::Status UnderField(std::string_view parent, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string field = FieldOf(status);
  if (field.empty()) return FieldError(parent, status.message(), status.code());
  return FieldError(
      absl::StrCat(parent, field.starts_with('[') || parent.empty() ? "" : ".",
                   field),
      absl::StripPrefix(status.message(), field + ": "), status.code());
}

std::string FieldPath(std::string_view parent, std::string_view key) {
  return absl::StrCat(parent, parent.empty() ? "" : ".",
                      TruncateString(key, 320));
}

std::string FieldPath(std::string_view parent, size_t index) {
  return absl::StrCat(parent, "[", index, "]");
}

}  // namespace mutant

#ifndef MANIFEST_FIELD_H_
#define MANIFEST_FIELD_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"

namespace mutant {

// A user-supplied JSON value and its field path. Each accessor returns the
// value, or an INVALID_ARGUMENT error that names the path. Null is treated as
// absent. The JSON value must outlive the Field.
class Field {
 public:
  explicit Field(const Json& value, std::string path = "")
      : value_(&value), path_(std::move(path)) {}

  bool present() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }
  Field operator[](std::string_view key) const;

  // Returns an INVALID_ARGUMENT error with the text "<path>: <message>".
  absl::Status MakeError(std::string_view message) const;

  // These fail if the value is absent.
  absl::Status CheckObject() const;
  absl::StatusOr<std::string> GetString() const;
  absl::StatusOr<int64_t> GetInteger(int64_t min_value,
                                     int64_t max_value) const;

  // These treat an absent value as empty or false.
  // CheckKnownKeys requires an object whose keys are all in `known_keys`.
  absl::Status CheckKnownKeys(
      const std::vector<std::string_view>& known_keys) const;
  absl::Status CheckOptionalObject() const;
  absl::StatusOr<std::string> GetOptionalString() const;
  // Accepts `min_value` to INT32_MAX. Returns `default_value` if absent.
  absl::StatusOr<int64_t> GetIntegerOrDefault(int64_t default_value,
                                              int64_t min_value) const;
  absl::StatusOr<bool> GetBoolean() const;
  absl::StatusOr<std::vector<Field>> GetList() const;
  absl::StatusOr<std::vector<std::string>> GetStringList() const;
  absl::StatusOr<StringMap> GetStringMap() const;

 private:
  absl::Status MakeTypeError(std::string_view expected_type) const;

  const Json* value_;
  std::string path_;
};

}  // namespace mutant

#endif  // MANIFEST_FIELD_H_

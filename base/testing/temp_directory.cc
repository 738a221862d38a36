#include "base/testing/temp_directory.h"

#include <unistd.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace mutant {

TempDirectory::TempDirectory() {
  const std::string parent = GetEnvironmentVariable("TEST_TMPDIR");
  path_ = (parent.empty() ? std::filesystem::temp_directory_path().string()
                          : parent) +
          "/mutantd-XXXXXX";
  PCHECK(mkdtemp(path_.data()) != nullptr) << path_;
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDirectory::operator/(std::string_view name) const {
  return absl::StrCat(path_, "/", name);
}

std::string TempDirectory::WriteFile(std::string_view name,
                                     std::string_view content) const {
  std::string file_path = *this / name;
  std::filesystem::create_directories(
      std::filesystem::path(file_path).parent_path());
  CHECK_OK(WritePrivateFile(file_path, content));
  return file_path;
}

}  // namespace mutant

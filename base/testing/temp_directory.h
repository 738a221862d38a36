#ifndef BASE_TESTING_TEMP_DIRECTORY_H_
#define BASE_TESTING_TEMP_DIRECTORY_H_

#include <string>
#include <string_view>

namespace mutant {

// A private temporary directory that the destructor removes recursively.
class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  ~TempDirectory();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const;

  // Creates or replaces a file, and returns its path.
  std::string WriteFile(std::string_view name, std::string_view content) const;

 private:
  std::string path_;
};

}  // namespace mutant

#endif  // BASE_TESTING_TEMP_DIRECTORY_H_

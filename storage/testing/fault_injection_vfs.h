#ifndef STORAGE_TESTING_FAULT_INJECTION_VFS_H_
#define STORAGE_TESTING_FAULT_INJECTION_VFS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace mutant::storage {

// Registers itself as SQLite's default VFS for its lifetime. Forwards I/O to
// the real VFS, tracks which writes have been synced, and can inject errors.
// Not thread-safe.
class FaultInjectionVfs {
 public:
  // Called before each write, truncate and sync. Returns SQLITE_OK to proceed,
  // or the error code with which the operation fails.
  std::function<int()> fault_hook;

  FaultInjectionVfs();
  ~FaultInjectionVfs();

  // Writes a crash image to `directory`: all synced data, plus a random subset
  // of the unsynced sector writes and truncations.
  void SimulatePowerLoss(const std::string& directory,
                         std::mt19937& random) const;

 private:
  struct Shim;
  struct FileState {
    std::string synced_content;
    // (offset, bytes) pairs. Empty bytes mean a truncation to that offset.
    std::vector<std::pair<size_t, std::string>> unsynced_changes;
  };

  // Keyed by file path.
  std::map<std::string, FileState> files_;
};

}  // namespace mutant::storage

#endif  // STORAGE_TESTING_FAULT_INJECTION_VFS_H_

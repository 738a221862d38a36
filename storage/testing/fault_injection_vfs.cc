#include "storage/testing/fault_injection_vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <utility>

namespace mutant::storage {
namespace {

constexpr size_t kSectorBytes = 512;

void ApplyChange(const std::pair<size_t, std::string>& change,
                 std::string& content) {
  const auto& [offset, bytes] = change;
  if (bytes.empty() || content.size() < offset + bytes.size())
    content.resize(offset + bytes.size());
  content.replace(offset, bytes.size(), bytes);
}

}  // namespace

// The real VFS opens each file. The shim then installs a copy of the file's
// method table that overrides xWrite, xTruncate and xSync.
struct FaultInjectionVfs::Shim {
  static inline FaultInjectionVfs* instance = nullptr;
  static inline sqlite3_vfs* real_vfs = nullptr;
  static inline sqlite3_vfs vfs;

  struct FileExtension {
    sqlite3_io_methods methods;
    const sqlite3_io_methods* real_methods;
    FileState* state;
  };
  static FileExtension& GetFileExtension(sqlite3_file* file) {
    return *reinterpret_cast<FileExtension*>(reinterpret_cast<char*>(file) +
                                             real_vfs->szOsFile);
  }
  static int RunFaultHook() {
    return instance->fault_hook == nullptr ? SQLITE_OK : instance->fault_hook();
  }

  static int Write(sqlite3_file* file, const void* data, int size,
                   sqlite3_int64 offset) {
    if (const int error = RunFaultHook(); error != SQLITE_OK) return error;
    std::string_view bytes(static_cast<const char*>(data), size);
    for (size_t sector_offset = offset; !bytes.empty();) {
      const size_t length =
          std::min(bytes.size(), kSectorBytes - sector_offset % kSectorBytes);
      GetFileExtension(file).state->unsynced_changes.emplace_back(
          sector_offset, bytes.substr(0, length));
      bytes.remove_prefix(length);
      sector_offset += length;
    }
    return GetFileExtension(file).real_methods->xWrite(file, data, size,
                                                       offset);
  }

  static int Truncate(sqlite3_file* file, sqlite3_int64 size) {
    if (const int error = RunFaultHook(); error != SQLITE_OK) return error;
    GetFileExtension(file).state->unsynced_changes.emplace_back(size, "");
    return GetFileExtension(file).real_methods->xTruncate(file, size);
  }

  static int Sync(sqlite3_file* file, int /*flags*/) {
    if (const int error = RunFaultHook(); error != SQLITE_OK) return error;
    FileState& state = *GetFileExtension(file).state;
    for (const auto& change : std::exchange(state.unsynced_changes, {}))
      ApplyChange(change, state.synced_content);
    return SQLITE_OK;
  }

  static int Open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file,
                  int flags, int* output_flags) {
    const int result =
        real_vfs->xOpen(real_vfs, name, file, flags, output_flags);
    if (result != SQLITE_OK || name == nullptr) return result;
    FileExtension& extension = GetFileExtension(file) = {
        *file->pMethods, file->pMethods, &instance->files_[name]};
    extension.methods.xWrite = Write;
    extension.methods.xTruncate = Truncate;
    extension.methods.xSync = Sync;
    file->pMethods = &extension.methods;
    return SQLITE_OK;
  }

  static int Delete(sqlite3_vfs* /*vfs*/, const char* name,
                    int sync_directory) {
    instance->files_[name] = {};
    return real_vfs->xDelete(real_vfs, name, sync_directory);
  }
};

FaultInjectionVfs::FaultInjectionVfs() {
  Shim::instance = this;
  Shim::real_vfs = sqlite3_vfs_find(nullptr);
  Shim::vfs = *Shim::real_vfs;
  Shim::vfs.zName = "faulty";
  Shim::vfs.szOsFile += sizeof(Shim::FileExtension);
  Shim::vfs.xOpen = Shim::Open;
  Shim::vfs.xDelete = Shim::Delete;
  sqlite3_vfs_register(&Shim::vfs, /*makeDflt=*/1);
}

FaultInjectionVfs::~FaultInjectionVfs() {
  sqlite3_vfs_unregister(&Shim::vfs);
  sqlite3_vfs_register(Shim::real_vfs, /*makeDflt=*/1);
}

void FaultInjectionVfs::SimulatePowerLoss(const std::string& directory,
                                          std::mt19937& random) const {
  const unsigned persisted_percent = std::array{0, 50, 95}.at(random() % 3);
  for (const auto& [name, file] : files_) {
    std::string content = file.synced_content;
    for (const auto& change : file.unsynced_changes) {
      if (random() % 100 < persisted_percent) ApplyChange(change, content);
    }
    if (!content.empty())
      std::ofstream(directory / std::filesystem::path(name).filename(),
                    std::ios::binary)
          << content;
  }
}

}  // namespace mutant::storage

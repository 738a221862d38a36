#include "tests/harness/network_namespace.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace mutant {

bool EnterNetworkNamespace() noexcept {
  const std::array<std::pair<const char*, std::string>, 3> proc_files = {
      {{"/proc/self/setgroups", "deny"},
       {"/proc/self/uid_map", absl::StrCat("0 ", getuid(), " 1")},
       {"/proc/self/gid_map", absl::StrCat("0 ", getgid(), " 1")}}};
  PCHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0)
      << "unshare(CLONE_NEWUSER | CLONE_NEWNET) failed; this test requires "
         "user namespaces";
  for (const auto& [path, content] : proc_files)
    CHECK_OK(WriteAll(FileDescriptor(open(path, O_WRONLY | O_CLOEXEC)).get(),
                      path, content));
  ifreq loopback = {};
  std::string_view("lo").copy(loopback.ifr_name, 2);
  loopback.ifr_flags = IFF_UP;
  PCHECK(
      ioctl(FileDescriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)).get(),
            SIOCSIFFLAGS, &loopback) == 0);
  return true;
}

}  // namespace mutant

#include "tests/harness/daemon.h"

#include <csignal>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/testing/commands.h"

namespace mutant {

Daemon::Daemon(int preferred_port)
    : address_(absl::StrCat("127.0.0.1:", FindFreePort(preferred_port))),
      http_address_(absl::StrCat("127.0.0.1:",
                                 FindFreePort(preferred_port == 0 ? 0 : 9568))),
      binary_path_(GetBuildOutputPath("server/mutantd")) {}

void Daemon::Start(std::vector<std::string> flags) {
  flags_ = flags;
  flags.insert(flags.begin(),
               {binary_path_, "--data-dir", data_directory(), "--listen",
                address_, "--http-listen", http_address_});
  process_ = mutant::StartProcess({std::move(flags),
                                   {{"HOME", temp_directory_.path()},
                                    {"KUBECONFIG", ""},
                                    {"KUBERNETES_SERVICE_HOST", ""},
                                    {"MUTANT_API_TOKEN", ""}}});
  WaitUntil("mutantd", [&] {
    if (process_->Wait(absl::ZeroDuration()).has_value())
      throw std::runtime_error("mutantd exited: " + process_->ReadStderr());
    return absl::StrContains(process_->ReadStderr(), R"("message":"serving")");
  });
}

int Daemon::Stop() {
  process_->SendSignal(SIGTERM);
  const int exit_code = process_->Wait(absl::Seconds(30)).value_or(-1);
  Kill();
  return exit_code;
}

void Daemon::Kill() {
  previous_logs_ = GetLog();
  process_.reset();
}

std::string Daemon::ReadAdminToken() const {
  return ValueOrThrow(ReadTrimmedFile(data_directory() + "/admin.token"));
}

std::string Daemon::GetLog() const {
  return previous_logs_ + (running() ? process_->ReadStderr() : "");
}

Command Daemon::MakeMutantctlCommand(std::vector<std::string> arguments,
                                     std::string input,
                                     std::string token) const {
  arguments.insert(arguments.begin(),
                   GetBuildOutputPath("client/cli/mutantctl"));
  return {
      std::move(arguments),
      {{"MUTANT_SERVER", address_},
       {"MUTANT_TOKEN", token.empty() ? ReadAdminToken() : std::move(token)}},
      std::move(input)};
}

Command Daemon::MakeGrpcurlCommand(const std::string& method,
                                   const std::string& json,
                                   const std::string& token) const {
  return {{"grpcurl", "-plaintext", "-H", "authorization: Bearer " + token,
           "-d", json, address_, "mutant.v1." + method}};
}

}  // namespace mutant

// The subcommands that need no server and no cluster.

#ifndef SERVER_CMD_SUBCOMMANDS_H_
#define SERVER_CMD_SUBCOMMANDS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace mutant {

// `mutantd crds`
void PrintCrds();

// `mutantd render`. Omits generated children, such as a token Secret. Prints
// nothing on error.
absl::Status PrintChildren(const std::vector<std::string>& paths,
                           const std::string& ns, bool as_json);

// `mutantd restore`
absl::Status RestoreStore(const std::string& backup_path,
                          const std::string& data_directory);

}  // namespace mutant

#endif  // SERVER_CMD_SUBCOMMANDS_H_

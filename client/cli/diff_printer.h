#ifndef CLIENT_CLI_DIFF_PRINTER_H_
#define CLIENT_CLI_DIFF_PRINTER_H_

#include "client/client.h"

namespace mutant::cli {

// Prints the changes to the resource and to its children. Returns whether any
// would be rejected.
bool PrintDiff(const v1::ResourceDiff& diff);

// Like PrintDiff, but omits the changes to the resource itself.
bool PrintChildDiffs(const v1::ResourceDiff& diff);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_DIFF_PRINTER_H_

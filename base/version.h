#ifndef BASE_VERSION_H_
#define BASE_VERSION_H_

#include <string_view>

namespace mutant {

// Returns the commit that this binary was built from, with the suffix
// "-modified" if the working tree had uncommitted changes.
std::string_view GetVersion();

}  // namespace mutant

#endif  // BASE_VERSION_H_

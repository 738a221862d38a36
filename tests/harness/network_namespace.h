#ifndef TESTS_HARNESS_NETWORK_NAMESPACE_H_
#define TESTS_HARNESS_NETWORK_NAMESPACE_H_

namespace mutant {

// Moves the process to a new network namespace that has only loopback, where it
// can bind fixed ports. Returns true, or aborts. Call it in a static
// initializer, because unshare(CLONE_NEWUSER) requires a single-threaded
// process.
bool EnterNetworkNamespace() noexcept;

}  // namespace mutant

#endif  // TESTS_HARNESS_NETWORK_NAMESPACE_H_

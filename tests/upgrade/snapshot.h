// Saves and restores the state that a mutantd release leaves in its store and
// in the cluster.

#ifndef TESTS_UPGRADE_SNAPSHOT_H_
#define TESTS_UPGRADE_SNAPSHOT_H_

#include <string>
#include <vector>

#include "client/client.h"
#include "manifest/json/json.h"
#include "tests/harness/control_plane.h"
#include "tests/harness/test_registry.h"

namespace mutant {

// The namespace of the recorded resources, and the port of the registry that
// their KCD polls.
inline constexpr char kSnapshotNamespace[] = "upgrade";
inline constexpr int kSnapshotRegistryPort = 5599;

// The flags with which mutantd serves a snapshot.
std::vector<std::string> MakeSnapshotFlags(const std::string& kubeconfig);

// Pushes the image that the KCD's tag resolves to.
void PushSnapshotImage(TestRegistry& registry);

// Returns the CRDs, and the objects that mutantd reads or writes in
// kSnapshotNamespace, as a list of {key, object}, where `key` is the etcd key.
// Owners precede their dependents.
Json DumpClusterObjects(ControlPlane& control_plane);

// Writes the result of DumpClusterObjects directly to etcd, because the API
// server would assign new UIDs.
void RestoreClusterObjects(ControlPlane& control_plane, const Json& objects);

// Returns the body, etag and history of each stored resource, by KIND/NAME.
Json DumpStoredResources(const client::Client& client);

// A write whose request ID is recorded on the custom resource, as with --ha.
v1::PutVariantRequest MakeReplicatedWrite();

}  // namespace mutant

#endif  // TESTS_UPGRADE_SNAPSHOT_H_

# Bazel has its own environment because its package pins older releases of
# gRPC, Protobuf and Abseil.
name: mutantd-bazel
channels:
  - conda-forge
dependencies:
  # The newest release that both installs and reads WORKSPACE: the 8.7.0 package
  # depends on a missing `ijar`, and Bazel 9 removes WORKSPACE.
  - bazel=7.7.1

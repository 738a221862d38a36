# Everything that builds, lints and tests mutantd, except Bazel, which is in
# tools/bazel/environment.yml. `./dev` installs both.
name: mutantd
channels:
  - conda-forge
dependencies:
  # Build
  - gxx=16.2.0
  - lld=22.1.0
  # The oldest glibc on which the packaged programs run.
  - sysroot_linux-64=2.34
  # Libraries
  - cli11=2.7.2
  - cpp-httplib=0.43.2
  - libabseil=20260526.0
  - libcurl=8.23.0
  - libgrpc=1.83.1
  - libjemalloc=5.3.1
  - libprotobuf=7.35.1
  - libsqlite=3.54.1
  - nlohmann_json=3.12.0
  # gRPC is built against OpenSSL 3.
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - re2=2025.11.05
  - simdjson=4.6.11
  - sqlitecpp=3.3.3
  - yaml-cpp=0.8.0
  # Tests. The SQLiteCpp package requires GoogleTest 1.17.
  - gmock=1.17.0
  - gtest=1.17.0
  # Packaging
  - cmake=4.4.4
  - ninja=1.13.2
  - patchelf=0.19.2
  # Lint. GCC has neither thread-safety analysis nor libFuzzer, so clang-tidy
  # runs the first and Clang builds `./dev fuzz`. The newest clang-tools
  # package sets the LLVM version.
  - buf=1.66.0
  - buildifier=8.5.1
  - clang-tools=22.1.0
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - shellcheck=0.11.0
  # The real components that the tests and the demo run
  - crane=0.21.6
  - etcd=3.4.16
  - grpcurl=1.9.3
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2.0
  - kubernetes-server=1.34.3
  - seaweedfs=4.18
  - vault=2.0.1

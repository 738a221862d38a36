workspace(name = "mutantd")

load("//tools/bazel:conda.bzl", "conda_environment")

# Every library and tool, from the environment that `./dev` installs.
conda_environment(
    name = "conda",
    build_file = "//third_party:conda.BUILD",
)

# Bazel would download rules_cc only to have it re-export the native rules.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

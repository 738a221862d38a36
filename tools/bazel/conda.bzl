"""Exposes the conda environment as a Bazel repository."""

def _conda_environment(ctx):
    prefix = ctx.getenv("MUTANTD_ENV")
    if not prefix:
        fail("MUTANTD_ENV is not set: run Bazel as `./dev bazel ...`")
    ctx.symlink(prefix + "/bin", "bin")
    ctx.symlink(ctx.attr.build_file, "BUILD.bazel")

    # Abseil ships as some ninety libraries. --as-needed keeps the ones in use.
    abseil = [
        "-l" + file.basename.removeprefix("lib").removesuffix(".so")
        for file in ctx.path(prefix + "/lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ]
    ctx.file("prefix.bzl", "PREFIX = %r\nABSEIL_LIBRARIES = %r\n" % (prefix, sorted(abseil)))

conda_environment = repository_rule(
    implementation = _conda_environment,
    attrs = {"build_file": attr.label(mandatory = True)},
)

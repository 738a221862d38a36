"""Rules that compile all sources of a target as one translation unit.

Parsing Abseil, nlohmann/json and the standard library costs GCC more than most
source files do, so this makes a clean build about three times as fast. File-local
names must be unique within a target.
"""

UnitySourcesInfo = provider("The files that a unity source joins.", fields = ["files"])

def _unity_source_impl(ctx):
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [ctx.outputs.out],
        arguments = [ctx.outputs.out.path] + [file.path for file in ctx.files.srcs],
        # Concatenation, unlike #include, keeps the sources out of dependents' inputs.
        command = 'for file in "${@:2}"; do echo "#line 1 \\"$file\\""; cat "$file"; done >"$1"',
        mnemonic = "UnitySource",
    )
    return [DefaultInfo(files = depset([ctx.outputs.out])), UnitySourcesInfo(files = ctx.files.srcs)]

_unity_source = rule(
    implementation = _unity_source_impl,
    attrs = {
        "out": attr.output(mandatory = True),
        "srcs": attr.label_list(allow_files = [".cc"]),
    },
)

def _join_sources(name, srcs):
    _unity_source(name = name + "_unity", srcs = srcs, out = name + ".unity.cc")
    return [name + "_unity"]

def cc_unity_library(name, srcs, **kwargs):
    native.cc_library(name = name, srcs = _join_sources(name, srcs), **kwargs)

def cc_unity_test(name, srcs, **kwargs):
    native.cc_test(name = name, srcs = _join_sources(name, srcs), **kwargs)

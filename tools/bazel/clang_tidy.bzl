"""Runs clang-tidy as one cached action for each translation unit."""

load("@conda//:prefix.bzl", "PREFIX")
load(":unity.bzl", "UnitySourcesInfo")

def _list_translation_units(ctx):
    """Returns a (main file, other sources) pair for each translation unit of the target."""
    units = []
    for source in getattr(ctx.rule.attr, "srcs", []):
        if UnitySourcesInfo not in source:
            units += [(file, []) for file in source.files.to_list() if file.is_source and file.extension == "cc"]
            continue

        # With #include, unlike concatenation, diagnostics name the original files.
        files = source[UnitySourcesInfo].files
        main_file = ctx.actions.declare_file(ctx.label.name + ".tidy.cc")
        ctx.actions.write(main_file, "".join(['#include "%s"  // NOLINT\n' % file.path for file in files]))
        units.append((main_file, files))
    return units

def _clang_tidy(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    reports = []
    for source, included_sources in _list_translation_units(ctx):
        report = ctx.actions.declare_file("%s.%s.tidy" % (target.label.name, source.short_path.replace("/", "_")))
        args = ctx.actions.args()
        args.add_all([report, PREFIX + "/bin/clang-tidy", "--quiet", "--config-file=" + ctx.file._config.path, source, "--"])
        args.add_all(["-std=c++23", "-DNDEBUG", "-Wthread-safety", "-iquote", ".", "-isystem", ctx.bin_dir.path, "-isystem", ctx.bin_dir.path + "/proto"])
        args.add("--config=%s/bin/x86_64-conda-linux-gnu-clang++.cfg" % PREFIX)
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config] + included_sources, transitive = [context.headers]),
            outputs = [report],
            arguments = [args],
            command = '"${@:2}" >"$1" 2>&1 || { cat "$1"; exit 1; }',
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)

"""Compiles protos with the environment's protoc."""

def cc_grpc_library(name, protos, services, **kwargs):
    """A C++ library of messages and gRPC services.

    Args:
      name: The library's name.
      protos: The .proto files, relative to proto/.
      services: The subset of `protos` to generate gRPC stubs for.
      **kwargs: For cc_library.
    """
    generated = []
    for extension, files, flags in [
        (".pb", protos, "--cpp_out"),
        (".grpc.pb", services, "--plugin=protoc-gen-grpc=$(execpath @conda//:bin/grpc_cpp_plugin) --grpc_out"),
    ]:
        outs = [file.replace(".proto", extension + end) for file in files for end in (".h", ".cc")]
        if not outs:
            continue
        generated += outs
        native.genrule(
            name = name + extension.replace(".", "_"),
            srcs = protos,
            outs = outs,
            cmd = "$(execpath @conda//:bin/protoc) -Iproto %s $(RULEDIR) %s" % (flags, " ".join(files)),
            tools = ["@conda//:bin/grpc_cpp_plugin", "@conda//:bin/protoc"],
        )
    native.cc_library(
        name = name,
        srcs = [file for file in generated if file.endswith(".cc")],
        hdrs = [file for file in generated if file.endswith(".h")],
        includes = ["."],
        deps = ["@conda//:grpc"],
        **kwargs
    )

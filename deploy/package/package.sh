#!/usr/bin/env bash
# Makes OUT/mutantd.tar.gz and OUT/mutantd-image.tar. It runs in the pinned
# environment, among the sources, and BIN holds what Bazel built.
#
#   package.sh BIN OUT
set -euo pipefail
bin=$1
out=$2
environment=$(dirname "$(dirname "$(command -v crane)")")
work=$(mktemp -d)
registry=
trap '[[ -z "$registry" ]] || kill "$registry"; rm -rf "$work"' EXIT

# Copies $1 to $2, which then finds its libraries wherever the tree is put.
relocate() {
  local needed
  mkdir -p "${2%/*}"
  strip --strip-unneeded "$1" -o "$2"
  chmod 755 "$2"
  # shellcheck disable=SC2016 # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$2"
  for needed in $(patchelf --print-needed "$2"); do
    [[ "$needed" != */* ]] || patchelf --replace-needed "$needed" "$(patchelf --print-soname "$needed")" "$2"
  done
}

# Copies what the files given load from the environment, into the lib/ of $1.
add_libraries() {
  local root=$1 library
  shift
  ldd "$@" | grep -o '/[^ ]* (' | cut -d' ' -f1 | sort -u | while read -r library; do
    [[ "$(realpath "$library")" != "$environment"/* || -e "$root/lib/${library##*/}" ]] ||
      relocate "$library" "$root/lib/${library##*/}"
  done
}

add_programs() {
  add_libraries "$1" "$bin/server/mutantd" "$bin/client/cli/mutantctl"
  relocate "$bin/server/mutantd" "$1/bin/mutantd"
  relocate "$bin/client/cli/mutantctl" "$1/bin/mutantctl"
}

add_client() {
  local root=$1
  add_libraries "$root" "$bin/client/libmutant_client.so"
  relocate "$bin/client/libmutant_client.so" "$root/lib/libmutant_client.so"
  mkdir -p "$root"/{include/{google,mutant/v1},lib/cmake/MutantClient}
  cp -L --parents client/{client,key_ring}.h manifest/field_error.h "$root/include"
  cp -L "$bin"/proto/mutant/v1/*.pb.h "$root/include/mutant/v1"
  rm -f "$root"/include/mutant/v1/*.grpc.pb.h
  cp -r "$environment"/include/{absl,utf8_{range,validity}.h} "$root/include"
  cp -r "$environment/include/google/protobuf" "$root/include/google"
  cp -L deploy/package/MutantClientConfig.cmake "$root/lib/cmake/MutantClient"
}

# The same files give the same bytes.
archive() {
  tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w -c "$@"
}

make_tarball() {
  local root=$work/mutantd
  cp -a "$work/image" "$root"
  add_client "$root"
  mkdir -p "$root/share"
  cp -rL --parents proto/mutant deploy/{crds,helm,sidecar} "$root/share"
  archive -C "$work" mutantd | gzip --fast --no-name >"$out/mutantd.tar.gz"
}

# The image has no distribution, and so needs the C library too.
make_image() {
  local root=$work/image sysroot=$environment/x86_64-conda-linux-gnu/sysroot name address
  mkdir -p "$root"/{etc/ssl/certs,lib64,var/lib/mutantd}
  for name in ld-linux-x86-64.so.2 lib{c.so.6,dl.so.2,m.so.6,pthread.so.0,resolv.so.2,rt.so.1}; do
    strip --strip-debug "$sysroot/lib64/$name" -o "$root/lib64/$name"
  done
  cp -L "$environment/ssl/cacert.pem" "$root/etc/ssl/certs/ca-certificates.crt"
  echo 'mutantd:x:65532:65532::/var/lib/mutantd:' >"$root/etc/passwd"
  archive -C "$root" --exclude=./var/lib/mutantd -f "$work/layer.tar" .
  tar --mtime=@0 --owner=65532 --group=65532 --numeric-owner -C "$root" -rf "$work/layer.tar" ./var/lib/mutantd

  # crane sets an image's configuration only in a registry.
  timeout 300 crane registry serve --address 127.0.0.1:0 2>"$work/registry.log" &
  registry=$!
  until address=$(grep -om1 'port [0-9]*' "$work/registry.log"); do
    kill -0 "$registry"
    sleep 0.1
  done
  name=127.0.0.1:${address#port }/mutantd
  export DOCKER_CONFIG=$work
  crane append --oci-empty-base --new_layer "$work/layer.tar" --new_tag "$name:layer" &>/dev/null
  crane mutate "$name:layer" --tag mutantd:latest --output "$out/mutantd-image.tar" \
    --set-platform linux/amd64 --user 65532:65532 --entrypoint /bin/mutantd \
    --env PATH=/bin --env HOME=/var/lib/mutantd --env SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    --label "org.opencontainers.image.revision=$("$bin/server/mutantd" --version | cut -d' ' -f2-)" >/dev/null
}

mkdir -p "$out"
add_programs "$work/image"
make_tarball
make_image
du -h "$out/mutantd.tar.gz" "$out/mutantd-image.tar"

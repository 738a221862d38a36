#!/usr/bin/env bash
# Runs a command as root of new user, mount, network, PID, UTS and IPC namespaces,
# in which a kubelet can run. On the host it is an unprivileged user. Every process,
# mount and address in the namespaces is removed when the command exits.
#
# Usage: enter_namespaces.sh COMMAND [ARG...]
set -euo pipefail

# Makes the directory $1 reachable by other users, in the current mount namespace only.
# An ancestor that they cannot search is replaced by one that contains only $1.
expose_directory() {
  local ancestor=$1 private_ancestor='' staging
  while ancestor=$(dirname "$ancestor") && [[ "$ancestor" != / ]]; do
    [[ "$(stat -c %A "$ancestor")" == *[xt] ]] || private_ancestor=$ancestor
  done
  [[ -n "$private_ancestor" ]] || return 0
  staging=$(mktemp -d -p /run)
  mount -t tmpfs -o mode=755 none "$staging"
  for directory in "${exposed_directories[@]}"; do
    [[ "$directory" == "$private_ancestor"/* ]] || continue
    mkdir -p "$staging/${directory#"$private_ancestor"/}"
    mount --rbind "$directory" "$staging/${directory#"$private_ancestor"/}"
  done
  mount --rbind "$staging" "$private_ancestor"
}

set_up_namespaces() {
  local directory
  for directory in /run /tmp /var/lib /var/log; do mount -t tmpfs none "$directory"; done
  mount --make-rshared /
  busybox hostname node
  busybox ip link set lo up
  busybox ip link add cni0 type bridge
  busybox ip address add 10.88.0.1/24 dev cni0
  # The address of the Service "kubernetes", so that pods need no kube-proxy.
  busybox ip address add 10.96.0.1/32 dev cni0
  busybox ip link set cni0 up
}

script=$(realpath "${BASH_SOURCE[0]}")
namespace_flags=(--mount --net --pid --uts --ipc --fork --kill-child --mount-proc)
case "${MUTANTD_NODE_STAGE:-}" in
  '')
    if ((EUID == 0)); then
      MUTANTD_NODE_STAGE=expose exec unshare --mount "$script" "$@"
    fi
    # The subordinate IDs of /etc/subuid let pods run as users other than root.
    MUTANTD_NODE_STAGE=set_up exec unshare --map-root-user --map-auto "${namespace_flags[@]}" "$script" "$@"
    ;;
  expose)
    mount -t tmpfs none /run
    exposed_directories=("$(dirname "$MUTANTD_ENV")" "${script%/tests/node/*}")
    for directory in "${exposed_directories[@]}"; do expose_directory "$directory"; done
    cd "$PWD"
    MUTANTD_NODE_STAGE=set_up exec unshare --map-users=0:1000000:70000 --map-groups=0:1000000:70000 \
      --setuid=0 --setgid=0 "${namespace_flags[@]}" "$script" "$@"
    ;;
  set_up)
    set_up_namespaces
    # The host paths that Bazel provides are not writable here.
    unset XML_OUTPUT_FILE TEST_PREMATURE_EXIT_FILE
    export MUTANTD_NODE_STAGE=ready HOME=/tmp TMPDIR=/tmp TEST_TMPDIR=/tmp
    # This shell stays process 1, which reaps orphaned container processes.
    "$@"
    exit
    ;;
  *) exec "$@" ;;
esac

# shellcheck shell=bash
# What the checks of packages share: a scratch folder, which they work in, and their assertions.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
# shellcheck disable=SC2034
root=$(realpath "$here/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset "${!NCCL_@}" "${!LOCKSTEP_@}" LD_LIBRARY_PATH LD_PRELOAD
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 LOCKSTEP_DEVICE=host XDG_CACHE_HOME=$scratch

fail() {
  printf '%s\n' "${output:-}" "FAILED: $*" >&2
  exit 1
}

# Runs a command, and keeps what it prints in $output.
ends_with() { # STATUS COMMAND...
  local status=0
  output=$("${@:2}" 2>&1) || status=$?
  ((status == $1)) || fail "${*:2} ended with $status, not $1"
}

succeeds() { # COMMAND...
  ends_with 0 "$@"
}

printed() { # TEXT...
  for text; do [[ $output == *"$text"* ]] || fail "the output lacks \"$text\""; done
}

# The benchmark checks its results, and fails if one is wrong.
sweep=(bench all_reduce --ranks 2 -b 8 -e 64K -f 8192 -n 2 --repeats 1 -T 60)

check_command() { # PREFIX COMMAND...
  succeeds "${@:2}" version
  printed "$1/lib/libnccl.so.2"
  succeeds "${@:2}" "${sweep[@]}"
  printed 65536
}

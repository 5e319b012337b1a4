# shellcheck shell=bash
# What every test on a real engine starts with: the lab to itself, and ways to wait and to fail.
set -euo pipefail

engines=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
export LAB_CACHE=${LAB_CACHE:-/var/tmp/csi-shim-lab}
export LAB=${LAB:-$LAB_CACHE${LAB_INSTANCE:+/$LAB_INSTANCE}}
CSI_SHIM=${CSI_SHIM:-$engines/../../build/csi-shim}
common=$LAB/nodes/.common
# The nodes that are to have a kernel of their own. Set it before open_lab.
guests=

say() { printf '[%3ds] %s\n' "$SECONDS" "$*"; }

fail() {
  say "FAILED: $*" >&2
  exit 1
}

skip() {
  [[ ${CI:-} != true ]] || fail "cannot run, and CI allows no skip: $*"
  say "skipped: $*"
  exit 77
}

lab() { "$engines/lab" "$@"; }

# on NODE COMMAND...
on() { lab enter "$@"; }

# Debian 12's jq takes ten times as long to start, and the tests start it thousands of times.
jq() { gojq "$@"; }

now_ms() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }

# within SECONDS "WHAT" COMMAND...: waits until COMMAND succeeds, and says how long that took.
within() {
  local limit=$1 what=$2 start
  start=$(now_ms)
  until "${@:3}" >/dev/null 2>&1; do
    (($(now_ms) - start < limit * 1000)) || fail "not within $limit s: $what"
    sleep 0.2
  done
  say "$what ($(($(now_ms) - start)) ms, of $limit s)"
}

# throughout SECONDS "WHAT" COMMAND...: COMMAND must succeed for that long.
throughout() {
  local limit=$1 what=$2 start
  start=$(now_ms)
  while (($(now_ms) - start < limit * 1000)); do
    "${@:3}" >/dev/null 2>&1 || fail "did not hold for $limit s: $what"
    sleep 0.3
  done
  say "$what (for $limit s)"
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*: $output"
}

# shuffle ARRAY WORD...: by RANDOM, so that a seed repeats the order.
shuffle() {
  local -n into=$1
  local word at
  into=()
  for word in "${@:2}"; do
    at=$((RANDOM % (${#into[@]} + 1)))
    into=("${into[@]:0:at}" "$word" "${into[@]:at}")
  done
}

not() { ! "$@"; }

# equals EXPECTED COMMAND...
equals() {
  local output
  output=$("${@:2}") && [[ $output == "$1" ]]
}

# prints PATTERN COMMAND...: a failed test shows the last output.
prints() {
  printed=$("${@:2}" 2>&1) || true
  grep -qE -- "$1" <<<"$printed"
}

# A test that defines `evidence` has it printed when it fails.
close_lab() {
  local status=$?
  set +e
  if ((status != 0 && status != 77)) && declare -F evidence >/dev/null; then
    tail -n 40 <<<"${printed:-}" >&2
    [[ ! -f $common/last-output ]] || cat "$common/last-output" >&2
    evidence >&2
  fi
  lab clean
  exit "$status"
}

# Takes the lab, waiting for any other test. Nodes find csi-shim and busybox on their PATH.
open_lab() {
  ((EUID == 0)) || skip "real engines need root"
  unshare --mount --net --pid --fork true 2>/dev/null || skip "namespaces cannot be made here"
  [[ -z $guests || $(uname -m) == x86_64 ]] || skip "user-mode Linux runs only on x86"
  local tool
  for tool in debootstrap ip gojq busybox pgrep ${guests:+ssh mke2fs}; do
    command -v "$tool" >/dev/null || skip "$tool is not installed"
  done
  mkdir -p "$LAB"
  exec 9>"$LAB/lock"
  flock 9
  SECONDS=0
  trap close_lab EXIT
  trap 'exit 130' INT TERM
  lab install ${guests:+guests}
  lab clean
  mkdir -p "$common/bin"
  cp "$CSI_SHIM" "$common/bin/csi-shim"
  cp "$(command -v busybox)" "$common/bin/busybox"
}

# start_nodes NODE...: the Nth of them gets the address 192.0.2.N.
start_nodes() {
  local n pid pids=()
  for ((n = 1; n <= $#; n++)); do
    if [[ " $guests " == *" ${!n} "* ]]; then lab guest "${!n}" "$n"; else lab up "${!n}" "$n"; fi &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

# import_image NODE NAME PROGRAM [DOCKERFILE-LINE]: an image that holds /PROGRAM and nothing else.
import_image() {
  tar -C "$common/bin" -c "$3" | on "$1" docker import --change "${4:-ENTRYPOINT [\"/$3\"]}" - "$2" >/dev/null
}

# serve_no_fuse NODE PATH: replaces the mount there by a FUSE file system that never answers.
serve_no_fuse() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  on "$1" sh -ec 'exec 3<>/dev/fuse
    umount "$1"
    mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 mute "$1"
    sleep 600 >/dev/null 2>&1 9>&- &
    echo $! >/run/fuse.pid' sh "$2"
}

# end_fuse NODE: that process ends, as a FUSE plugin's does when it is restarted.
# shellcheck disable=SC2016  # The inner shell expands this.
end_fuse() { on "$1" sh -c 'kill "$(cat /run/fuse.pid)"'; }

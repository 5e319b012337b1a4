#!/usr/bin/env bash
# A node that is only cut off, with either choice of down-node-detach.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

# The sample plugin then detaches from a node that is in use, as a cloud does.
lax='"/busybox", "env", "SAMPLE_LAX=1", "/csi-shim", "serve"'
writers() { tail -n 6 "$storage/volumes/$(csi_id "$1")/records" | cut -d ' ' -f 2 | sort -u | wc -l; }
lines() { wc -l <"$storage/volumes/$(csi_id "$1")/records"; }
# reports_forced NODE: the shim that let the detach pass does.
reports_forced() {
  local node
  for node in n1 n3; do
    ! prints "was taken from node $1" on "$node" csi-shim doctor || return 0
  done
  return 1
}

# start_on NODE JOB: the job may then move to n1.
start_on() {
  create_volume "$2"
  write "$2" "$2" "nodes=$1" linger=3
  within 30 "a job runs on $1" runs "$2" "$1"
  write "$2" "$2" "nodes=n1|$1" linger=3
}

start_cluster 3
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with "$lax"', "--down-node-detach=pass", "--"'
within 15 "doctor names the choice in force" prints 'down-node-detach is "pass"' on n1 csi-shim doctor
start_on n2 passed
lab link n2 down
within 40 "its node is down" node_is n2 down
create_volume other # Nomad looks at its claims every five minutes, and when any volume changes.
within 60 "by that choice, a second writer starts while the first still writes" equals 2 writers passed
traced '"event":"forced".*taken from node n2' || fail "the trace does not say so"
within 10 "doctor says so" reports_forced n2
stop passed
lab link n2 up
within 60 "the node is back, and has let go" is_free passed

install_plugin monolith with "$lax"', "--"'
within 15 "doctor names the default" prints 'down-node-detach is "hold"' on n1 csi-shim doctor
start_on n2 returns
start_on n3 dies
lab link n2 down
lab link n3 down
for job in returns dies; do
  within 40 "the next allocation waits, and status says why" \
    waits n1 ".service == \"$job\" and .cause == \"node-down\" and (.text | test(\"may still be writing\"))"
done
written=$(lines returns)
kept() { is_attached_to returns n2 && is_attached_to dies n3 && ! runs returns n1 && ! runs dies n1; }
throughout 6 "both volumes stay where they are" kept
(($(lines returns) > written)) || fail "the node that is cut off has stopped writing"
prints "csi-shim release --node-gone n3" on n1 csi-shim explain dies || fail "explain does not say how to end the wait"

lab link n2 up
lab down n3
follow n1 '.waits[] | select(.service == "dies") | .remedy' 'csi-shim release'
within 70 "the operator's word moves the job" runs dies n1
within 100 "the other job moves once its node has let go" runs returns 'n[12]'
for job in returns dies; do within 10 "its records are whole, from one writer at a time" has_all_records "$job" "$job"; done

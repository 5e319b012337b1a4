#!/usr/bin/env bash
# An unmount fails, and the operator collects Nomad's garbage and registers the volume anew, which
# frees the claim and not the mount. The next job is told what it waits for, and runs soon after the
# unmount can succeed.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

is_collected() { put system/gc && holds allocations 'all(.JobID != "old")'; }

start_cluster 2
give_controllers "observe repair"
install_plugin split with
create_volume db
write old db nodes=n2
within 30 "a job runs" runs old

faults 'NodeUnpublishVolume fail=INTERNAL'
stop old
within 60 "the shim tries to unmount its volume" traced 'has ended, and Nomad has not unmounted'
restart_agent n2
within 90 "the allocation is collected" is_collected
api DELETE "$(volume_path db)&force=true" >/dev/null || fail "the volume was not deregistered"
create_volume db
write new db nodes=n1
# The shim refuses it if it has seen the new registration by then, and otherwise the plugin does.
within 60 "the next attach is refused" traced '"ControllerPublishVolume".*"FAILED_PRECONDITION"'
within 20 "the new job is said to wait for the old mount" waits n1 '.volume == "db" and .cause == "unmount"'
faults
within 120 "it runs once the unmount succeeds" runs new
equals 0 calls .two_nodes || fail "the volume was with two nodes"
say passed

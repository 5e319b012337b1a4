#!/usr/bin/env bash
# Slow calls hold up no other volume, and a cluster at rest is still looked after.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

faults() { printf '%s\n' "$@" >"$common/sample/faults"; }
id_of() { volume "$1" .Info.VolumeID; }
# started METHOD: how many such calls have reached the plugin.
started() { jq -s "map(select(.method == \"$1\")) | length" "$common/sample/started.jsonl"; }

open_lab
start_nodes a b
each "a b" install_plugin sample wrapped
form_swarm worker b
for name in one two three; do create_volume $name sample; done
create_volume shared sample --scope multi --sharing all

faults 'CreateVolume volume=late hang' 'ControllerPublishVolume node=b hang'
docker volume create --driver sample:latest --type mount late >/dev/null
start_service one one true --constraint node.hostname==b
within 20 "an attach hangs" equals 1 started ControllerPublishVolume
start_service two two true --constraint node.hostname==b
start_service three three true --constraint node.hostname==a
within 10 "a service on another node runs meanwhile" runs_on three a
equals 2 started ControllerPublishVolume || fail "a second attach for b was sent, or one was repeated"
not says a "try again" status || fail "status shows the deferral as an error"
docker service rm one >/dev/null
faults
within 10 "Swarm is called back for the create" reads created late
within 20 "and for the attach that waited" runs_on two b
within 60 "the volume whose task has gone is free" reads created one
equals "" attached sample one || fail "it is still attached"

faults "ControllerPublishVolume volume=$(id_of one) delay=1s fail=NOT_FOUND"
start_service one one true
within 20 "a slow failure reaches status" says a "ControllerPublishVolume: NOT_FOUND" status
faults
within 30 "the service runs once it has passed" prints . tasks one Running

# The leader's unmount comes between the end of b's detach and Swarm's question for its outcome.
for node in a b; do start_service "on-$node" shared true --constraint node.hostname==$node; done
within 30 "a volume is used on a" runs_on on-a a
within 30 "and on b" runs_on on-b b
faults 'ControllerUnpublishVolume node=b delay=5s'
detaches=$(started ControllerUnpublishVolume)
docker service rm on-b >/dev/null
within 20 "a slow detach has begun" not equals "$detaches" started ControllerUnpublishVolume
docker service rm on-a >/dev/null
within 45 "the volume is freed" reads created shared
faults

# A holder keeps the volume, so the removal of its service makes no call to the plugin.
start_service agent shared true --mode global
within 30 "a global service runs" runs_on agent "a b"
within 30 "its queries have ended" equals "" docker service ls -q --filter label=csi-shim.role=query
throughout 14 "the cluster comes to rest" runs_on agent "a b"
docker service rm agent >/dev/null
within 15 "an event ends the rest, and the volume is freed" reads created shared
expect_no_calls sample .violation "a call was out of order"
say passed

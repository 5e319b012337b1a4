#!/usr/bin/env bash
# A removed service's volume returns to "created". Beside it, the bare plugin's stays in use.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b
each "a b" install_plugin wrapped wrapped
each "a b" install_plugin bare bare
form_swarm worker b

for plugin in wrapped bare; do
  create_volume "$plugin-data" "$plugin" --scope single --sharing none
  start_service "$plugin-writer" "$plugin-data" 'echo precious >/data/file' --constraint node.hostname==a
done
for plugin in wrapped bare; do
  within 30 "a service on node a has written to $plugin-data" test -s "$(data "$plugin" "$plugin-data")/file"
done

docker service rm wrapped-writer bare-writer >/dev/null
within 10 'through the shim, the volume reads "created"' reads created wrapped-data
within 10 "the bare plugin is asked to detach a volume that is still staged" \
  prints staged calls bare 'select(.method == "ControllerUnpublishVolume") | .error'
throughout 3 'without the shim, the volume stays "in use"' reads "in use" bare-data
# Swarm would retry that detach for the rest of the test.
docker volume rm --force bare-data >/dev/null
each "a b" on docker plugin disable --force bare >/dev/null

restart_dockerd b
within 20 "its plugin is enabled again" equals true on b docker plugin inspect -f '{{.Enabled}}' wrapped
start_service reader wrapped-data '/busybox cp /data/file /data/copy' --constraint node.hostname==b
folder=$(data wrapped wrapped-data)
within 40 "a service on node b has read the file" equals precious cat "$folder/copy"
docker service rm reader >/dev/null
within 10 'the volume reads "created" again' reads created wrapped-data

[[ -z ${SHOW_TRACE:-} ]] || on a csi-shim trace --state-dir "$(state_dir a wrapped)"
docker volume rm wrapped-data >/dev/null
within 10 "docker volume rm, without --force, has deleted it" not test -e "$folder"
for node in a b; do equals "" mounts_on $node || fail "mounts are left on $node: $(mounts_on $node)"; done
expect_no_calls wrapped .violation "calls out of order"
# A slow start makes the manager ask the node why.
repairs=$(trace_of a wrapped | jq -c 'select(.event == "repair" and .cause != "query")')
[[ -z $repairs ]] || fail "the shim changed something in a swarm that needed nothing: $repairs"
say "no mount is left, and no call was out of order"

#!/usr/bin/env bash
# Three managers. The leader changes, and then a node dies with a volume and is removed.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b c
# Not idempotent, so that a create that reached the plugin again would show as lost data.
each "a b c" install_plugin wrapped wrapped SAMPLE_NOT_IDEMPOTENT=1
each "a b c" install_plugin bare bare SAMPLE_NO_STAGE=1
form_swarm manager b c

has_new_leader() { prints '^[bc] Leader' docker node ls --format '{{.Hostname}} {{.ManagerStatus}}'; }

printf hunter2 | docker secret create password - >/dev/null
for plugin in wrapped bare; do
  create_volume "$plugin-old" "$plugin" --scope single --sharing none
  create_volume "$plugin-new" "$plugin" --scope single --sharing none
  start_service "$plugin-old" "$plugin-old" true --constraint node.hostname==b
done
for plugin in wrapped bare; do within 30 "$plugin-old runs" runs_on "$plugin-old" b; done

say "the leader changes"
manager=b
lab down a
within 60 "another manager leads" has_new_leader
for plugin in wrapped bare; do
  docker service rm "$plugin-old" >/dev/null
  start_service "$plugin-new" "$plugin-new" true --constraint node.hostname==c
done
lab up a 1
within 30 "a new service runs" runs_on wrapped-new c
equals c attached wrapped wrapped-new || fail "its volume is not attached"
within 30 "a removed service's volume is really detached" equals "" attached wrapped wrapped-old
within 20 "without the shim, Swarm calls a volume published" equals published volume bare-new '.PublishStatus[0].State'
equals "" attached bare bare-new || fail "the bare plugin's volume was attached after all"
within 20 'and another "created"' reads created bare-old
equals b attached bare bare-old || fail "the bare plugin's volume was detached after all"
say "although the first is not attached, and the second still is"
docker service rm wrapped-new bare-new >/dev/null
within 15 "nothing of the shim's is left" equals "" own_objects

say "a node dies"
within 30 "node a is back" prints 'a Ready' docker node ls --format '{{.Hostname}} {{.Status}}'
docker node demote a >/dev/null
within 30 "and is a worker" equals false on a docker info -f '{{.Swarm.ControlAvailable}}'
for plugin in wrapped bare; do
  create_volume "$plugin-db" "$plugin" --scope single --sharing none --label team=db --opt tier=fast \
    --group databases --required-bytes 1M --secret "token=$(docker secret inspect -f '{{.ID}}' password)"
  # shellcheck disable=SC2016  # The task's shell expands it.
  start_service "$plugin-db" "$plugin-db" 'echo $HOSTNAME >>/data/log' --constraint node.hostname==a
done
for plugin in wrapped bare; do within 40 "$plugin-db runs" runs_on "$plugin-db" a; done
record() { docker volume inspect wrapped-db | jq -c '.[0] | [.Driver, .Labels, .Options, .ClusterVolume.Spec, .ClusterVolume.Info]'; }
before=$(record | jq -c '.[1] = {"csi-shim.replacement.1": ""} + .[1]')
folder=$(data wrapped wrapped-db)
lab down a
for plugin in wrapped bare; do
  docker service update --detach --no-resolve-image --constraint-rm node.hostname==a \
    --constraint-add node.hostname==c "$plugin-db" >/dev/null
done
within 60 "Swarm sees it down" prints 'a Down' docker node ls --format '{{.Hostname}} {{.Status}}'
throughout 4 "while it is only down, it keeps the volume" equals a attached wrapped wrapped-db
docker node rm --force a >/dev/null
within 30 "once it is removed, the service runs on another node, with its data" \
  equals $'a\nc' cat "$folder/log"
within 20 "without the shim, the attach is refused" \
  prints FAILED_PRECONDITION calls bare 'select(.method == "ControllerPublishVolume") | .code'
equals a attached bare bare-db || fail "the bare plugin's volume left the dead node after all"
docker service rm wrapped-db bare-db >/dev/null
docker volume rm --force bare-db >/dev/null

within 40 'without its service, the volume reads "created"' reads created wrapped-db
within 10 "nothing of the shim's is left" equals "" own_objects
equals "$before" record || fail "the new record differs: $(record), from $before"
start_service again wrapped-db 'echo again >>/data/log'
within 20 "the new record has the same data" equals $'a\nc\nagain' cat "$folder/log"

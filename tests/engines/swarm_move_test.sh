#!/usr/bin/env bash
# A service that moves while its old node is slow to let go, with a plugin that has no attach step.
# Two wrapped plugins share the swarm.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b
each "a b" install_plugin wrapped wrapped SAMPLE_NO_ATTACH=1
each "a b" install_plugin bare bare SAMPLE_NO_ATTACH=1 SAMPLE_NO_STAGE=1 SAMPLE_LAX=1
install_plugin a second wrapped
form_swarm worker b

hold_unpublishes() { echo "NodeUnpublishVolume fail=UNAVAILABLE node=$2" >"$common/$1/faults"; }
mounted_twice() { prints true calls "$1" .two_nodes; }

say "a single-node volume moves"
create_volume bystander second --scope multi --sharing all
start_service bystander bystander true --mode global --constraint node.hostname==a
for plugin in wrapped bare; do
  create_volume "$plugin-db" "$plugin" --scope single --sharing all
  start_service "$plugin-db" "$plugin-db" true --constraint node.hostname==a
done
within 30 "the other plugin's global service runs" runs_on bystander a
bystander_tasks=$(docker service ps -q bystander)
for plugin in wrapped bare; do
  within 30 "$plugin-db runs" runs_on "$plugin-db" a
  hold_unpublishes "$plugin" a
  docker service update --detach --no-resolve-image --constraint-rm node.hostname==a \
    --constraint-add node.hostname==b "$plugin-db" >/dev/null
done
within 20 "without the shim, it is mounted on both nodes" mounted_twice bare
within 20 "through the shim, the new node has to wait" traced a wrapped 'before a has let go'
rm "$common"/{wrapped,bare}/faults
within 30 "and gets it once the old one has let go" runs_on wrapped-db b
expect_no_calls wrapped .two_nodes "it was mounted on both nodes"

say "a task is assigned while its node is letting the volume go"
for plugin in wrapped bare; do
  hold_unpublishes "$plugin" b
  docker service rm "$plugin-db" >/dev/null
  within 20 "$plugin-db is to be unmounted" \
    equals '["pending-node-unpublish"]' volume "$plugin-db" '[.PublishStatus[].State]'
  start_service "$plugin-late" "$plugin-db" true --constraint node.hostname==b
  within 20 "$plugin-late is assigned" equals b tasks "$plugin-late" Preparing
  rm "$common/$plugin/faults"
done
within 30 "through the shim, it starts" runs_on wrapped-late b
within 10 "without, its volume is released" reads created bare-db
equals b tasks bare-late Preparing || fail "the bare plugin's task got going after all"
docker service rm bare-late >/dev/null
within 10 "its holder is gone again" equals "" docker service ls -q --filter label=csi-shim.driver=wrapped:latest
runs_on wrapped-late b || fail "the task did not outlive its holder"
runs_on bystander a || fail "the other plugin's global service was disturbed"
equals "$bystander_tasks" docker service ps -q bystander || fail "the other plugin's task was restarted"

say "a global service on a node without the plugin"
docker service update --detach --no-resolve-image --constraint-rm node.hostname==a bystander >/dev/null
within 15 "the trace says why it gets no holder" traced a second 'that node does not run the plugin'
docker service rm bystander >/dev/null

# This is how Docker 23 and 24 leave every volume, so it takes the same calls to their API.
say "a task that mounts a volume twice leaves it published"
start_service twice wrapped-db true --constraint node.hostname==b --mount type=cluster,src=wrapped-db,dst=/again
within 20 "it runs" runs_on twice b
docker service rm twice wrapped-late >/dev/null
within 15 "the shim makes the scheduler run" traced a wrapped '"event":"repair".*"code":"OK".*cannot be placed'
within 20 "and then says what will help" traced a wrapped 'still counts one'
within 40 "the volume that could not be attached to that node reads \"created\"" reads created bystander
restart_dockerd a
within 40 "after the manager's restart, so does the other" reads created wrapped-db
start_service after bystander true --constraint node.hostname==a
within 30 "and a new service gets its volume attached" runs_on after a
equals a attached second bystander || fail "it is not attached"
within 15 "nothing of the shim's is left" equals "" own_objects

#!/usr/bin/env bash
# Global services mount their volumes, within the sharing mode, and nothing is unpublished under a
# running container.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b c
each "a b c" install_plugin wrapped wrapped
install_plugin a bare bare SAMPLE_NO_STAGE=1
install_plugin a guarded wrapped CSI_SHIM_REPAIR_HOLDERS=report
form_swarm worker b

holders() { docker service ls -q --filter label=csi-shim.role=holder | wc -l; }
runs_version() {
  runs_on agent "$2" && equals "$2" sh -c "cd $folder && grep -lx $1 * | paste -sd ' '"
}

say "a global service, through its life"
create_volume shared wrapped --scope multi --sharing all --group pool
folder=$(data wrapped shared)
# shellcheck disable=SC2016  # The task's shell expands these.
start_service agent group:pool 'echo $VERSION >/data/$HOSTNAME' --mode global --env VERSION=1 \
  --update-parallelism 0 --rollback-parallelism 0
within 15 "it runs on both nodes" runs_version 1 "a b"
expect_no_calls wrapped '.method == "NodeUnpublishVolume"' "it was published before its holder was placed"
docker service update --detach --no-resolve-image --env-add VERSION=2 agent >/dev/null
within 15 "it is updated" runs_version 2 "a b"
docker service rollback --detach agent >/dev/null
within 15 "it is rolled back" runs_version 1 "a b"
# A task can be quicker than its holder.
holder_on() { on "$1" docker ps -q --filter label=csi-shim.role=holder; }
within 15 "its holder runs" prints . holder_on b
on b docker inspect "$(holder_on b)" | jq -e '.[0] | .HostConfig.ReadonlyRootfs and .Config.User == "65534:65534"' >/dev/null ||
  fail "the holder has privileges"
advice=$(on a csi-shim explain shared | grep -o 'docker service rm .*' | sort -u)
[[ $advice == "docker service rm agent" ]] || fail "explain advises: $advice"
join c worker
within 15 "it runs on a node that joins" runs_version 1 "a b c"
docker node update --availability drain c >/dev/null
within 15 "a drained node lets the volume go" equals "a b" attached wrapped shared
within 15 "and has no holder" equals 2 holders

docker service rm agent >/dev/null
within 15 'once the service is removed, the volume reads "created"' reads created shared
within 15 "and the holders are gone" equals "" own_objects

say "sharing modes, and a global job"
create_volume single-writer wrapped --scope multi --sharing onewriter
create_volume results wrapped --scope multi --sharing all
start_service writers single-writer true --mode global
# shellcheck disable=SC2016
start_service job results 'echo done >/data/$HOSTNAME; exit' --mode global-job
within 15 "the job has completed on both nodes" equals "a b" tasks job Complete
within 10 "the trace says why one global writer is kept out" traced a wrapped 'allows only one writer'
within 15 "only one node has the volume" prints '^[ab]$' attached wrapped single-writer
within 15 "the other runs" prints '^[ab]$' tasks writers Running
start_service readers single-writer,readonly true --mode global --constraint "node.hostname==$(tasks writers Running)"
within 15 "a reader runs beside it" prints '^[ab]$' tasks readers Running
within 15 "the job's volume reads \"created\"" reads created results
prints '^[ab]$' tasks writers Running || fail "writers run on: $(tasks writers Running)"
docker service rm writers readers job >/dev/null
within 15 'the volume reads "created"' reads created single-writer
within 15 "the holders are gone" equals "" own_objects
expect_no_calls wrapped .violation "calls out of order"

say "the manual's stack file"
create_volume db-data wrapped --scope single --sharing none
# shellcheck disable=SC2016  # These are Markdown's backquotes.
sed -n '/^```yaml/,/^```$/{/^```/!p}' "$engines/../../docs/volumes.md" >"$common/stack.yml"
# The lab has neither a registry nor overlay networks.
idle="{image: '$shell', command: ['/busybox sleep 86400'], stop_grace_period: 1s}"
echo "{services: {db: $idle, agent: $idle}, networks: {default: {name: host, external: true}}}" >"$common/lab.yml"
quietly docker stack deploy --detach --resolve-image never -c /common/stack.yml -c /common/lab.yml app
within 15 "its global service runs" runs_on app_agent "a b"
within 15 "its database runs" prints . tasks app_db Running
quietly docker stack rm app

say "without holders: the guard, and the bare plugin"
for plugin in guarded bare; do
  create_volume "$plugin-data" "$plugin" --scope multi --sharing all
  echo "NodePublishVolume fail=UNAVAILABLE" >"$common/$plugin/faults"
  start_service "$plugin-agent" "$plugin-data" true --mode global --constraint node.hostname==a
  within 15 "Swarm takes $plugin-data from its global task" prints ControllerUnpublish calls "$plugin" .method
  rm "$common/$plugin/faults"
  throughout 2 "which stays in Preparing" equals a tasks "$plugin-agent" Preparing
  start_service "$plugin-by-hand" "$plugin-data" true --constraint node.hostname==a
  within 20 "a replicated task lets it start" runs_on "$plugin-agent" a
done
docker service rm guarded-by-hand bare-by-hand >/dev/null
is_mounted() { prints "/$(volume "$1" .ID) " mounts_on a; }
within 10 "when that ends, the bare plugin unpublishes under the container" not is_mounted bare-data
runs_on bare-agent a || fail "the bare plugin's task has ended, so nothing was shown"
within 10 "the shim refuses" traced a guarded 'FAILED_PRECONDITION.*the container guarded-agent'
is_mounted guarded-data || fail "the guard let the unpublish through"
docker service rm guarded-agent >/dev/null
within 20 "and lets a retry pass once the container has gone" reads created guarded-data

say "the guard, and a container that has its mount but is not listed as running yet"
create_volume starting-data guarded --scope multi --sharing all
start_service first starting-data true --constraint node.hostname==a
within 20 "a replicated task runs" runs_on first a
hold_starts a
start_service starting starting-data true --mode global --constraint node.hostname==a
within 20 "a global task's start is under way" test -e "$common/start-held"
docker service rm first >/dev/null
within 15 "the shim refuses" traced a guarded 'FAILED_PRECONDITION.*the container starting'
rm "$common/hold-starts"
within 15 "the task runs" runs_on starting a
equals a attached guarded starting-data || fail "the volume was detached under a starting container"
docker service rm starting >/dev/null
within 20 "and its end frees the volume" reads created starting-data

within 15 "the stack's volumes read \"created\"" reads created shared
within 15 "its database's too" reads created db-data
within 15 "nothing of the shim's is left" equals "" own_objects

#!/usr/bin/env bash
# A task runs only where its volume can be reached: in its zone, or on the node whose disk it is.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

# The plugin "disk" keeps its volumes in each node's own /srv, and mounts an empty one for any ID.
install_plugins() {
  install_plugin "$1" zonal wrapped "SAMPLE_ZONE=$([[ $1 == a ]] && echo east || echo west)"
  on "$1" mkdir /srv/disk
  quietly on "$1" csi-shim wrap sample --name disk --mount /srv/disk:/disk --setting SAMPLE_ROOT=/disk \
    -- sample-plugin --local-disk --no-attach "--node-id=$1" "--zone=$1"
  on "$1" docker plugin enable disk >/dev/null
}
spec() { docker service inspect "$1" | jq -c '.[0].Spec'; }
availability() { docker node update --availability "$@" >/dev/null; }
on_disks() { (cd "$LAB/nodes" && find ./*/srv/disk/volumes -mindepth 1 | sed 's|/srv/disk/volumes||' | paste -sd ' '); }
# shellcheck disable=SC2016  # The task's shell expands these.
record='echo $HOSTNAME $EDITION >>/data/starts'
last_start() { tail -n 1 "$1/starts"; }

open_lab
start_nodes a b c
each "a b c" install_plugins
form_swarm worker b c

say "a zone"
# A worker cannot say where it is until it has made its image again.
for node in b c; do
  within 30 "$node has made its image, and has lost it" on "$node" docker image rm localhost:0/csi-shim-holder:1
done
create_volume db zonal --topology-required zone=west
# Swarm prefers the node with the fewest tasks, which is then the wrong one.
docker service create --detach --no-resolve-image --name ballast --replicas 8 --stop-grace-period 0s \
  --constraint node.hostname!=a "$shell" '/busybox sleep 86400' >/dev/null
within 30 "other tasks fill the zone" runs_on ballast "b b b b c c c c"
# The shim may change the service's own spec before it can be read.
start_service twin db "$record" --env EDITION=1 --oom-score-adj 100 --replicas 0
written=$(spec twin | jq -c '.Name = "db" | .Mode.Replicated.Replicas = 1')
docker service rm twin >/dev/null
start_service db db "$record" --env EDITION=1 --oom-score-adj 100
[[ $written == *OomScoreAdj* ]] || fail "the spec lacks the field that an earlier API drops"
within 35 "a service runs in its volume's zone" prints '^[bc]$' tasks db Running
traced a zonal "constraining the service db" || fail "Swarm placed it well by itself, so nothing was shown"
within 5 "its spec is as the user wrote it" equals "$written" spec db
first=$(tasks db Running)
availability drain "$first"
within 20 "after a drain it runs on the zone's other node" runs_on db "$(tr bc cb <<<"$first")"
availability drain "$(tasks db Running)"
within 20 "where no node fits, explain names the zone" says a "lies in zone=west.*no node there" explain db
availability active b
within 20 "and the task runs once one does" runs_on db b

folder=$(data zonal db)
within 5 "the constraints are off" equals "$written" spec db
docker service update --detach --no-resolve-image --env-add EDITION=2 db >/dev/null
within 20 "an update runs there" equals "b 2" last_start "$folder"
within 5 "without the constraints" not prints csi-shim spec db
docker service inspect db | jq -e '.[0].PreviousSpec.Labels["csi-shim.steering"]' >/dev/null ||
  fail "Swarm placed the update well by itself, so the rollback shows nothing"
docker service rollback --detach db >/dev/null
within 25 "a rollback goes back to the user's earlier spec" equals "b 1" last_start "$folder"
within 5 "exactly" equals "$written" spec db
for edition in 3 4 5 6 7 8; do
  docker service update --detach --no-resolve-image --env-add EDITION=$edition db >/dev/null
  within 20 "quick updates stay quick" equals "b $edition" last_start "$folder"
  within 5 "and end" not prints csi-shim spec db >/dev/null
done
expect_no_calls zonal '(.method == "ControllerPublishVolume" and .node_id == "a") or
  (.node == "a" and (.method | test("^Node(Stage|Publish)")))' "a call reached the wrong zone"

say "one place to look"
says a 'a +zone=east +0\.[0-9.]+ \(commit.* b +zone=west +0\..* c .*drained' status ||
  fail "status lacks a node: $(on a csi-shim status)"
says a 'db +vol-1 +published +b +db' status || fail "status names a node that never had it: $(on a csi-shim status)"
says a 'the plugin +b [^/]*published at' explain db || fail "explain lacks the worker's mount"
docker service rm db >/dev/null
availability active c

say "a node's own disk"
create_volume files disk
id=$(volume files .Info.VolumeID)
docker service update --detach --no-resolve-image --constraint-rm node.hostname!=a \
  --constraint-add node.hostname==a --update-parallelism 0 ballast >/dev/null
within 30 "other tasks fill that node" runs_on ballast "a a a a a a a a"
start_service files files "$record"
within 20 "the task runs where the volume was made" runs_on files a
availability drain a
within 20 "while that node is drained it waits, explained" says a "lies in zone=a.*no node there" explain files
availability active a
within 20 "and returns by itself" runs_on files a
# A new leader skips attaches, so only the workers' own check is left.
lab down a
lab up a
starts=$LAB/nodes/a/srv/disk/volumes/$id/starts
within 60 "after a power cut too" equals 3 grep -c . "$starts"
start_registry a b c
nodes_ready() { equals 3 grep -c Ready <(docker node ls); }
within 30 "the workers are back" nodes_ready
roll_out disk --replace --registry $repository --setting CSI_SHIM_METRICS=127.0.0.1:9808
shows "a: draining it, to move files"
not said "has not finished its move" || fail "a rollout has waited for a move that cannot happen"
within 10 "and after a rollout" equals 4 grep -c . "$starts"
equals "./a/$id ./a/$id/starts" on_disks || fail "the nodes' disks hold: $(on_disks)"
docker service rm files ballast >/dev/null
all_created() { reads created files && reads created db; }
within 30 'both volumes read "created"' all_created

say "a worker without a shim"
lab up d 4
install_plugin d zonal bare SAMPLE_ZONE=west SAMPLE_NO_STAGE=1
join d worker
within 20 "is reported as such" says a ' d .*has not answered' status
for node in a b c; do availability pause $node; done
start_service db db "$record" --env EDITION=9
within 20 "and is not known to reach the volume" says a "node d has yet to say" explain db
for node in a b c; do availability active $node; done
within 45 "so its task is moved to a node that does" prints '^[bc] 9$' last_start "$folder"
docker service rm db >/dev/null
docker node rm --force d >/dev/null
within 30 "the volume is free again" reads created db

say "a topology that the storage does not have"
availability drain a
quietly on a docker plugin disable --force zonal
on a docker plugin set zonal CSI_SHIM_TOPOLOGY=ignore
quietly on a docker plugin enable zonal
availability active a
start_service db db "$record" --env EDITION=3 --constraint node.hostname==a
within 30 "is overruled by a setting" equals "a 3" last_start "$folder"
docker service rm db >/dev/null
within 20 "nothing of the shim's is left" equals "" own_objects

#!/usr/bin/env bash
# The operator's commands on a real swarm: with no flags, and by Swarm's names.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

open_lab
start_nodes a b
each "a b" install_plugin disks wrapped CSI_SHIM_WATCH_INTERVAL=500ms
form_swarm worker b
create_volume pgdata disks
start_service db pgdata "exec 5>/data/log" --constraint node.hostname==b
within 30 "db runs on b" runs_on db b
id=$(volume pgdata .Info.VolumeID)

within 10 "status has the name, the node and the user" says a "pgdata +$id +published +b +db\.1" status
within 10 "explain names the user, and its mount on the worker" \
  says a "in use by db\.1.* on b.*the plugin +b .*published at /" explain pgdata
within 5 "there, it names the process" says b "busybox +open +/data/log" explain "$id"
within 5 "release refuses, and names the user" says a "cannot release pgdata: .*db\.1" release pgdata
within 5 "even on the word that the node is gone" says a "cannot release" release pgdata --node-gone b
within 5 "and on the worker" says b "cannot release" release "$id"
within 10 "wait names what is left, and no controller is at stake" \
  says a "^waiting .*timed out .*pgdata \(in use by db\.1.* on b\)" wait --node b --timeout 0
within 10 "wait warns of the only controller" says a "a runs the only controller" wait --node a
within 10 "doctor finds nothing wrong" says a "Docker 2[89].*propagate.*Problems: 0\. Warnings: 0" doctor
within 10 "nor on the worker" says b "Problems: 0\. Warnings: 0" doctor

# A process on the host keeps the volume from moving.
mount_point=$(dirname "$(state_dir b disks)")/$(volume pgdata .ID)
# shellcheck disable=SC2016  # The inner shell expands these.
on b sh -c 'cd "$0" && { sleep 600 >/dev/null 2>&1 & echo $! >/run/squatter; }' "$mount_point" 3>&- 9>&-
on a csi-shim wait --node b --reattached --timeout 60s >"$common/wait.log" &
waiting=$!
within 10 "wait has begun" grep -q "in use by" "$common/wait.log"
docker service update --detach --constraint-rm node.hostname==b --constraint-add node.hostname==a db >/dev/null
within 20 "explain names the process on the busy mount" \
  says b " $(on b cat /run/squatter) +sleep +cwd.*Last error.*busy" explain "$id"
within 5 "the manager points there" says a "still unmounting on b.*On b, " explain pgdata
kill -0 "$waiting" || fail "wait ended while the volume was mounted"
on b sh -c "kill $(on b cat /run/squatter)"
wait "$waiting" || fail "wait failed: $(cat "$common/wait.log")"
equals a attached disks pgdata || fail "wait ended before the volume had moved"
say "wait ended once the volume had moved"
within 5 "the trace shows the shim's own step" says b '\* shim .* NodeUnstageVolume +OK' trace --volume "$id"
within 5 "and takes Swarm's names" says a "pgdata +ControllerUnpublishVolume +OK" trace --volume pgdata --node b

create_volume cache disks
start_service cache cache true --constraint node.hostname==b
docker volume create --driver disks:latest --scope single --sharing none raw >/dev/null
within 10 "doctor warns of a block volume" says a "warning +the volume raw is a block device" doctor
within 30 "cache runs on b" runs_on cache b
on b docker plugin disable --force disks >/dev/null
within 10 "a disabled plugin's ledger is still read" says b "disks:latest \(not running\).*$id" status

lab down b
docker service rm cache >/dev/null
within 60 "release keeps a volume on a node that is only down" says a "cannot release cache: .*may still be writing" release cache
within 10 "a dry run names the step" says a "take it from node b" release cache --node-gone b --dry-run
equals b attached disks cache || fail "the volume was detached without the operator's word"
quietly on a csi-shim release cache --node-gone b
equals "" attached disks cache || fail "release did not detach the volume"
say "on the operator's word, it is detached"

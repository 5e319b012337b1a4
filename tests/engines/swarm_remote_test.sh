#!/usr/bin/env bash
# A swarm is operated from a host that has only DOCKER_HOST, and is watched by Prometheus.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"
# shellcheck source=tests/engines/prometheus.sh
source "$engines/prometheus.sh"

open_lab
start_nodes a b laptop
echo 'mount-check-interval = "1s"' >"$common/settings.toml"
each "a b" install_plugin disks wrapped CSI_SHIM_METRICS=:9808 CSI_SHIM_CONFIG=/common/settings.toml
install_plugin a bare bare
form_swarm worker b
sed "s|/var/run|$LAB/nodes/a/run|" "$monitoring/swarm.prometheus.yml" | start_prometheus
on a sh -c 'busybox nc -ll -p 2375 -e docker system dial-stdio >/dev/null 2>&1 9>&- &'

says laptop "no shim was found on this host: set DOCKER_HOST or NOMAD_ADDR" status || fail "status lacks its advice"
on laptop mount -t tmpfs home /root # The nodes share their root folder.
quietly on laptop docker context create cluster --docker host=tcp://192.0.2.1:2375
quietly on laptop docker context use cluster
create_volume data disks
start_service db data true --constraint node.hostname==b
within 30 "a task runs on the worker" runs_on db b
id=$(volume data .Info.VolumeID)

within 20 "status has the worker's mount, with its usage" \
  says laptop "^disks:latest on a, swarm.* data +$id +published +b +db.1 .* data +[^ ]+ +[0-9.]+K?i?B +[0-9.]+[MG]iB" status --usage
says laptop "Problems: 0\. Warnings: 0" doctor || fail "doctor is not content"
says laptop "cannot release data: .*db.1" release data || fail "release does not refuse"
says laptop "data has 2GiB" resize data 2G || fail "resize fails"
says laptop "first is ready" snapshot create data first || fail "snapshot fails"
says laptop "there are: disks:latest" status --plugin nfs || fail "a wrong plugin is not named"
says laptop "a +engine +data +ControllerPublishVolume +OK.* b +engine +data +NodePublishVolume +OK" trace --volume data ||
  fail "the trace does not tell of both nodes in order"
says a '"host":"b","event":"done","method":"NodeStageVolume"' trace --method stage --json || fail "nor on the manager"
not says a NodeStageVolume trace --local || fail "--local asks the other nodes"
equals data on laptop csi-shim completion -- explain "" || fail "bash gets no volume names"
say "the commands work from the laptop"

within 20 "the dashboard has the volume's usage under its name" panel_shows "The fullest volumes" '.metric.name == "data"'
start_service second data true --constraint node.hostname==a
within 20 "and a task that waits" panel_shows "Tasks that wait" '.metric.service == "second" and .metric.cause == "busy"'
check_queries "Age of the last backup" "Calls that fail" "Off or degraded"
docker service rm second >/dev/null

serve_no_fuse b "$(state_dir b disks)/../$(volume data .ID)"
within 40 "explain says that the worker's mount hangs" says laptop "data is sick on b.*does not respond" explain data
within 10 "and the alert has begun" is_alerting CsiShimMountSick
end_fuse b

relays() { docker ps --all --quiet --filter label=csi-shim.role=relay; }
on laptop timeout -s KILL 60 sh -c 'echo $$ >/run/wait.pid; exec csi-shim wait data' >"$common/wait.log" 2>&1 &
within 10 "wait has begun" grep -q "in use by" "$common/wait.log"
# shellcheck disable=SC2016  # The inner shell expands this.
on laptop sh -c 'kill -9 "$(cat /run/wait.pid)"'
within 10 "a command that is killed leaves no container" equals "" relays
docker service rm db >/dev/null
says laptop "done +data: released" wait data --timeout 60s || fail "wait fails"
equals "" attached disks data || fail "wait ended before the detach"
within 20 "no service of the commands is left" equals "" docker service ls -q

quietly on a docker plugin disable --force disks
says laptop "disks:latest \(not running\).*only its ledger was read" status || fail "a disabled plugin is not shown"
say passed

#!/usr/bin/env bash
# Nomad is operated from a host that has only its address and a token, and is watched by Prometheus.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/prometheus.sh
source "$engines/prometheus.sh"

# token_with POLICY...
token_with() {
  local policy
  for policy; do apply_policy "$policy"; done
  api PUT acl/token "$(jq -n --args '{Type: "client", Policies: ($ARGS.positional | map("csi-shim-" + .))}' "$@")" |
    jq -r .SecretID
}
# from NODE COMMAND...: with the token $secret.
from() {
  as_operator "$1" NOMAD_ADDR=https://192.0.2.1:4646 NOMAD_TLS_SERVER_NAME=server.global.nomad "NOMAD_TOKEN=$secret" \
    csi-shim "${@:2}"
}
# tells PATTERN COMMAND...: its output on the host $at, taken as one line, matches.
tells() {
  from "${at:-laptop}" "${@:2}" >"$common/last-output" 2>&1 || true
  [[ -z ${SHOW_OUTPUT:-} ]] || cat "$common/last-output" >&3
  tr '\n' ' ' <"$common/last-output" | grep -E -- "$1" >/dev/null
}
relays() { on "$1" sh -c 'grep -las "^/csi-shim.relay" /proc/[0-9]*/cmdline | wc -l'; }
exec 3>&1

start_cluster 3
lab up laptop 8
give_controllers "observe repair backup"
install_plugin split with '"/csi-shim", "serve", "--mount-check-interval=1s", "--"'
create_volume data
write db data nodes=n2
within 30 "db runs on n2" runs db n2
sed 's/client\([0-9]\)/192.0.2.\1/g' "$monitoring/nomad.prometheus.yml" | start_prometheus

secret=$(token_with repair observe)
tells "that takes alloc-exec" status || fail "a token without the right is not told what it lacks"
at=n2 tells "data +[^ ]+ +published.*the other nodes were not asked" status || fail "nor does it get its host's view"

secret=$(token_with operator)
within 20 "status has a client's mount, with its usage" \
  tells "^sample on n., nomad .* data +[^ ]+ +published +n2 +allocation db.* data +- +[0-9.]+K?i?B +[0-9.]+[MG]iB" status --usage
tells "runs on n1, n2, n3|runs on n., n., n." doctor || fail "doctor has not asked every node"
tells "Problems: 0\. Warnings: 0" doctor || fail "doctor is not content"
tells "cannot release data: .*allocation db" release data || fail "release does not refuse"
tells "n. +engine +data +ControllerPublishVolume +OK.* n2 +engine +data +NodePublishVolume +OK" trace --volume data ||
  fail "the trace does not tell of the controller and the node in order"
at=n2 tells "Processes on its mounts" explain data || fail "on a client, explain lacks the processes"
[[ $(from n2 status --json | jq '.shims | length') == 6 ]] || fail "a client counts its own shims twice"
secret=$(token_with operator backup) tells "first is ready" snapshot create data first || fail "snapshot fails"
say "the commands work from the laptop"
for node in "${nodes[@]}"; do
  within 20 "they have left no relay on $node" equals 0 relays "$node"
done

within 20 "the dashboard has the volume's usage under its name" panel_shows "The fullest volumes" '.metric.name == "data"'
write second data nodes=n3
within 30 "and a job that waits" panel_shows "Tasks that wait" '.metric.service == "second" and .metric.cause == "busy"'
check_queries "Age of the last backup" "Calls that fail" "Off or degraded"
stop second

from laptop wait --node n2 --reattached --timeout 90s >"$common/wait.log" 2>&1 &
waiting=$!
within 10 "wait has begun" grep -q "in use by" "$common/wait.log"
write db data 'nodes=n3'
put "node/$(node_id n2)/drain" '{"DrainSpec": {"Deadline": 60000000000}}'
wait "$waiting" || fail "wait failed: $(cat "$common/wait.log")"
is_attached_to data n3 || fail "wait ended before the volume had moved"
within 30 "db runs on n3" runs db n3

serve_no_fuse n3 "$(on n3 grep -om 1 '/srv/nomad/client/csi/[^ ]*/per-alloc/[^ ]*' /proc/mounts)"
within 40 "explain says that a client's mount hangs" tells "data is sick on n3.*does not respond" explain data
within 10 "and the alert has begun" is_alerting CsiShimMountSick

write db data 'nodes=n1|n3'
lab down n3
within 60 "Nomad has lost n3" node_is n3 down
within 20 "status names that node" tells "n3 +- +the node is down" status
within 30 "and what waits for it" tells "db.*has waited.*release --node-gone" status
tells "db runs" release --node-gone n3 --timeout 120s || fail "release --node-gone fails"
within 20 "the job has its data on n1" has_all_records db data
within 20 "the failover is on the dashboard" panel_shows "Failovers in a day" '.value[1] != "0"'
say passed

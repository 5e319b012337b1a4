#!/usr/bin/env bash
# Plugins that do not come up, each with its true cause, and the tasks that cannot mount in turn.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

# run_plugin NAME SED-SCRIPT PREFIX: the sample monolith under that name.
run_plugin() {
  apply_policy observe "$1"
  apply_policy repair "$1"
  sed "s/\"sample\"/\"$1\"/; $2" "$jobs/sample-monolith.nomad.hcl" |
    nomad job run -detach -var shim=/common/bin/csi-shim -var storage=/common/storage -var "prefix=[$3]" - >/dev/null
}
is_healthy() { holds "plugin/csi/$1" '.NodesHealthy == 1'; }
one_line() { as_operator n1 csi-shim "$@" 2>&1 | tr '\n' ' '; }
tells() { prints "$1" one_line "${@:2}"; }

start_cluster 1
echo 'CSI_ENDPOINT=unix:///csi/csi.sock exec "$@"' >"$storage/start"
script='"--", "/busybox", "sh", "/storage/start"'
run_plugin scripted "" "\"/csi-shim\", \"serve\", $script"
# The remedy, word for word.
run_plugin sample 's|mount_dir *= .*|mount_dir = "/engine"|' "\"/csi-shim\", \"serve\", \"--upstream\", \"/csi/csi.sock\", $script"
quietly nomad namespace apply storage
run_plugin apart 's|^job .*|& \n namespace = "storage"|' '"/csi-shim", "serve", "--"'

within 60 "a script that names the socket gets its remedy" \
  tells 'the plugin itself listens on /csi/csi.sock.*mount_dir.*/engine.*--upstream /csi/csi.sock' doctor
not is_healthy scripted || fail "Nomad calls the plugin past the shim"
stop scripted
within 60 "with that remedy, the plugin is healthy" is_healthy sample
lab up laptop 8
within 60 "another host finds a plugin whose job is in another namespace" prints "^apart on n1" \
  as_operator laptop NOMAD_ADDR=https://192.0.2.1:4646 NOMAD_TLS_SERVER_NAME=server.global.nomad csi-shim status
nomad job stop -detach -namespace storage apart >/dev/null
create_volume data
write db data
within 30 "and a job runs" runs db
traced NodePublishVolume || fail "its calls have not passed the shim"
stop db
within 30 "the volume is free" is_free data

faults "NodePublishVolume fail=DATA_LOSS"
write db data reschedule=true
within 60 "an allocation fails" holds job/db/allocations 'any(.ClientStatus == "failed")'
faults "NodePublishVolume hang"
within 60 "the next one is told why the last has failed" \
  waits n1 '(.text | test("the allocation before it")) and (.error | test("DataLoss"))'
faults ''
within 90 "and runs once that is mended" runs db

quietly as_operator n1 csi-shim verify sample
within 30 "verify leaves no volume in status" not tells csi-shim-verify status --plugin sample
say passed

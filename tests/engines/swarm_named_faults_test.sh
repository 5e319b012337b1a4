#!/usr/bin/env bash
# Named volumes with a slow attach, zones, a secret, shared storage, a lost mount and a dead node.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"

install_plugins() {
  install_plugin "$1" slow wrapped
  install_plugin "$1" zonal wrapped "SAMPLE_ZONE=$([[ $1 == a ]] && echo east || echo west)" \
    SAMPLE_SECRET=key=hush CSI_SHIM_DETACH_FENCES=true CSI_SHIM_FAILOVER_AFTER=3s
  install_plugin "$1" share wrapped SAMPLE_NO_ATTACH=1
  import_seeded "$1"
}
open_lab
start_nodes a b c
each "a b c" install_plugins
form_swarm worker b c

say "an attach that outlasts Docker's patience, which goes on beside the rest"
echo "ControllerPublishVolume delay=40s" >"$common/slow/faults"
image=$seeded serve late "$(named slow late)" "$sign"

say "a volume is made where its first task is, with its secret"
secret=volume-opt=csi-shim.secret.key=token
serve db "$(named zonal db $secret)" "$sign" --constraint node.hostname==b
within 30 "a secret that is missing is named" says a "db.1.*csi-shim.secret.key names no secret" status
printf hush | docker secret create token - >/dev/null
within 60 "with it, the task runs" equals b log_of zonal db
equals '[{"zone":"west"}]' volume db '[.Info.AccessibleTopology[].Segments]' || fail "it lies elsewhere"
equals zonal:latest docker volume inspect -f '{{.Driver}}' db || fail "another plugin says that it has the volume"
prints "already has volume|another plugin" docker volume create --driver slow db || fail "a second plugin takes the name"
serve typo "$(named zonal typo)" "$sign" --constraint node.hostname==a
within 30 "the plugin's refusal of a create is shown" says a "typo.1.*CreateVolume" status
update --mount-add "$(named zonal typo $secret volume-opt=tier=fast)" typo
within 60 "and options that are put right take effect" equals a log_of zonal typo
docker service rm typo >/dev/null

say "a task is moved into its volume's zone"
docker service create --detach --no-resolve-image --name ballast --replicas 6 --stop-grace-period 0s \
  --constraint node.hostname!=a "$shell" '/busybox sleep 86400' >/dev/null
within 30 "other tasks fill the zone" runs_on ballast "b b b c c c"
update --constraint-rm node.hostname==b --force db
within 60 "it runs there again" prints '^b [bc]$' log_of zonal db
traced a zonal "constraining the service db" || fail "Swarm placed it well by itself, so nothing was shown"
docker service rm ballast >/dev/null

say "a cluster volume that exists, with one writer and readers on any node"
create_volume feed share --scope multi --sharing onewriter
echo old >"$(data share feed)/log"
serve readers "$(named share feed readonly)" "/busybox cat /data/log" --mode global
within 40 "they read it on all nodes" runs_on readers "a b c"
serve first "$(named share feed)" "$sign" --constraint node.hostname==b
within 40 "the writer has the same data" equals "old b" log_of share feed
serve second "$(named share feed)" "$sign" --constraint node.hostname==c
within 20 "a second writer waits, although its node has the volume" says a "second.1.*in use by first.1" status
update --force readers
throughout 5 "and stays out" equals "old b" log_of share feed
docker service rm first >/dev/null
within 60 "until the first has gone" equals "old b c" log_of share feed
docker service rm second readers >/dev/null

say "all nodes ask for a new one at once"
serve agents "$(named share common volume-opt=csi-shim.sharing=all)" "$sign" --mode global
within 30 "all write to it" equals "a b c" sh -c "sort $common/share/volumes/vol-2/log | xargs"
equals common calls share 'select(.method == "CreateVolume" and .name != "feed").name' || fail "it was created twice"

say "a mount that is lost"
quietly on b docker plugin disable --force share
quietly on b docker plugin enable share
on b docker kill "$(on b docker ps -q --filter name=agents)" >/dev/null
within 90 "the next task gets the volume, and no empty folder" \
  equals "a b b c" sh -c "sort $common/share/volumes/vol-2/log | xargs"
docker service rm agents >/dev/null

within 120 "the task with the slow attach runs" prints '^[abc]$' log_of slow late
equals 1 sh -c "grep -c ControllerPublishVolume $common/slow/calls.jsonl" || fail "the volume has chased its task"
prints "has not reached|cannot come" errors_of late || fail "Docker never gave up, so nothing was shown"
docker service rm late >/dev/null
within 30 "and leaves nothing attached" equals "" attached slow late

say "a node is lost"
dead=$(tasks db Running)
lab down "$dead"
within 90 "its task runs on the zone's other node" prints "^b $dead $(tr bc cb <<<"$dead")\$" log_of zonal db
lab up "$dead"
within 90 "and the node comes back without the volume" equals "" mounts_on "$dead"
docker service rm db >/dev/null
for name in db typo feed common late; do within 60 "$name is released" reads created $name; done
within 60 "no holder is left" equals "" docker service ls -q

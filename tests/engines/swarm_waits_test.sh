#!/usr/bin/env bash
# No task waits unexplained, and whatever failed on the way up, its volume returns to "created".
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

open_lab
start_nodes a b c
each "a b c" install_plugin disks wrapped CSI_SHIM_METRICS=127.0.0.1:9810
form_swarm manager b
join c worker
docker node update --availability drain a >/dev/null

failed() { prints "$2" calls disks "select(.method == \"$1\") | .code"; }
metrics() { on "$1" busybox wget -qO- http://127.0.0.1:9810/metrics; }

# explained VOLUME SERVICE NODE ERROR: in the same words on the leader and on the other manager.
explained() {
  local node pattern="$2\.1, which needs the volume $1, has waited [0-9a-z]+$3[^\$]*$4"
  for node in a b; do
    says "$node" "$pattern" status && says "$node" "$pattern" explain "$1" &&
      says "$node" "problem +$pattern" doctor &&
      prints "^csi_shim_waiting_seconds.volume=\"$1\",service=\"$2\".*$4" metrics "$node" || return
  done
}

for name in unattached unstaged busy; do create_volume "$name" disks; done
cat >"$common/disks/faults" <<END
CreateVolume volume=unmade fail=PERMISSION_DENIED
ControllerPublishVolume volume=$(volume unattached .Info.VolumeID) fail=OUT_OF_RANGE
NodeStageVolume volume=$(volume unstaged .Info.VolumeID) fail=DATA_LOSS
END

say "a stage keeps failing on a worker"
start_service staging unstaged true --constraint node.hostname==c
within 15 "it has failed" failed NodeStageVolume DATA_LOSS
within 10 "the managers say so" explained unstaged staging " on c" "NodeStageVolume: DATA_LOSS"

say "an attach and a create keep failing"
docker volume create --driver disks:latest --type mount unmade >/dev/null
start_service creating unmade true
start_service attaching unattached true --constraint node.hostname==c
within 15 "they have failed" failed ControllerPublishVolume OUT_OF_RANGE
within 10 "the managers name the attach" explained unattached attaching " on c" "ControllerPublishVolume: OUT_OF_RANGE"
within 10 "and the create" explained unmade creating "" "CreateVolume: PERMISSION_DENIED"

docker service rm staging attaching creating >/dev/null
docker volume rm --force unmade >/dev/null
all_created() { reads created unattached && reads created unstaged; }
within 45 'without their tasks, both volumes read "created"' all_created
rm "$common/disks/faults"
start_service mended unattached true --constraint node.hostname==c
within 15 "and can be used" runs_on mended c

say "tasks that wait for other reasons"
start_service first busy true --constraint node.hostname==b
within 15 "one has the volume" runs_on first b
start_service second busy true
start_service nowhere unstaged true --constraint node.hostname==nowhere
within 10 "the other is told who" says a "second\.1.*in use by first\.1 on b" explain busy
within 10 "Swarm's own reason is passed on" says a "nowhere\.1.*no suitable node" status
docker service rm first second nowhere mended >/dev/null

say "a stack file's short syntax"
echo "{services: {db: {image: '$shell', command: ['/busybox sleep 86400'], volumes: ['busy:/data']}},
  volumes: {busy: {external: true}}, networks: {default: {name: host, external: true}}}" >"$common/short.yml"
quietly docker stack deploy --detach --resolve-image never -c /common/short.yml app
within 5 "doctor gives the lines that are right" \
  says a 'problem +the service app_db mounts a local volume busy.*\{type: cluster, source: "busy", target: "/data"\}' doctor
quietly docker stack rm app
within 30 "nothing of the shim's is left" equals "" own_objects
within 10 "and doctor finds no problem" says a "Problems: 0" doctor

#!/usr/bin/env bash
# One host without a swarm, with Debian 13's Docker 26.1, which cannot use CSI itself.
export LAB_SUITE=${LAB_SUITE:-trixie}
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"

open_lab
start_nodes a b
each "a b" install_plugin disks wrapped
each "a b" import_seeded
id_of() { on "${2:-a}" csi-shim status --json | jq -er --arg name "$1" '.volumes[] | select(.name == $name).volume_id'; }
data() { echo "$common/disks/volumes/$(id_of "$2")"; }
holders() { jq -r '.attachments // {} | keys | join(" ")' "$common/disks/state/volumes/$(id_of "$1").json"; }
running() { docker ps --format '{{.Names}}' | sort | xargs; }

say "docker volume create, and docker run"
quietly docker volume create --driver disks --opt csi-shim.size=1M --opt csi-shim.mode=0750 one
equals "disks:latest one" docker volume ls --format '{{.Driver}} {{.Name}}' || fail "Docker does not list it"
image=$seeded quietly run a --volume one:/data "echo first >/data/log"
equals "first seed" sh -c "cd $(data disks one) && cat log inner/seed | xargs" || fail "the data is not in the storage"
within 15 "an unused volume is released" equals "" holders one
equals seed run a --mount type=volume,src=one,dst=/data,volume-subpath=inner "/busybox cat /data/seed" ||
  fail "a subpath does not work"
quietly docker volume create --driver disks --opt csi-shim.size=2M --opt other=value one
equals first run a --volume one:/data:ro "/busybox cat /data/log; ! /busybox touch /data/x 2>/dev/null" ||
  fail "other options have given another disk, or a reader can write"
echo "CreateVolume fail=INVALID_ARGUMENT" >"$common/disks/faults"
prints INVALID_ARGUMENT docker volume create --driver disks refused || fail "the plugin's refusal is not shown"
rm "$common/disks/faults"
equals one docker volume ls -q || fail "a volume that was refused is left"

say "docker compose"
cat >"$common/compose.yml" <<END
name: app
services:
  db:
    image: $seeded
    restart: always
    network_mode: none
    command: ['trap exit TERM; echo db >>/data/log; /busybox sleep 86400 & wait']
    volumes: ["data:/data"]
  reader:
    image: $shell
    restart: unless-stopped
    network_mode: none
    command: ['trap exit TERM; /busybox sleep 86400 & wait']
    volumes: ["data:/data:ro"]
volumes:
  data: {driver: disks, driver_opts: {csi-shim.size: 1M}}
END
compose() { quietly docker compose -f /common/compose.yml "$@"; }
compose up --detach
within 10 "its database writes" equals db log_of disks app_data
within 10 "status names its containers" says a "app_data +vol-[0-9]+ +published +a +app-(db|reader)-1" status
prints "in use by app-db-1.*only one writer" run a --volume app_data:/data "echo rival >>/data/log" ||
  fail "a second writer is not refused"
says a "app-(db|reader)-1" release app_data || fail "release does not name its user"
equals a holders app_data || fail "release takes it from its user"
says a "Problems: 0. Warnings: 0" doctor || fail "doctor is not content"

say "the shim is killed, Docker restarts, and the host loses its power"
kill_child a proxy
within 10 "the shim is back" says a "app_data +vol-[0-9]+ +published" status
throughout 4 "and keeps the volume" equals a holders app_data
quietly docker restart app-db-1
within 10 "a container restarts with its data" equals "db db" log_of disks app_data
restart_dockerd a
within 60 "after Docker's restart, both run again" equals "app-db-1 app-reader-1" running
lab down a
echo "NodeStageVolume fail=INTERNAL times=3" >"$common/disks/faults"
lab up a
within 60 "and after a reboot at which the storage was late" equals "app-db-1 app-reader-1" running
within 10 "with the same data" equals "db db db db" log_of disks app_data

say "day two"
quietly on a csi-shim resize app_data 8M
says a "8MiB" status --usage || fail "it has not grown"
quietly on a csi-shim snapshot create app_data before
quietly docker volume create --driver disks --opt csi-shim.from-snapshot=before copy
equals "db db db db" log_of disks copy || fail "the restore lacks the data"
says a "before +app_data" snapshot list || fail "the snapshot is not listed"
quietly on a csi-shim snapshot rm before
quietly docker volume rm copy
says a "disks:latest works" verify disks --size 1M || fail "verify fails"

say "a copy, and a backup"
start_s3
import_restic a
quietly docker volume create old
make_files "$LAB/nodes/a/lib/volumes/old/_data"
quietly on a csi-shim copy a:old moved --driver disks
expect_same "$LAB/nodes/a/lib/volumes/old/_data" "$(data disks moved)"
given=(--image "$restic_image")
for key in "${!backup_secrets[@]}"; do
  echo "${backup_secrets[$key]}" >"$common/$key"
  given+=(--secret "/common/$key")
done
await_s3
quietly on a csi-shim backup create moved --to $s3 --stop "${given[@]}"
quietly on a csi-shim backup restore moved restored --from $s3 --driver disks "${given[@]}"
expect_same "$(data disks moved)" "$(data disks restored)"
quietly docker volume rm old moved restored

say "a second host"
on b docker volume create --driver disks app_data >/dev/null
[[ $(id_of app_data b) != "$(id_of app_data)" ]] || fail "two hosts with one name have got one disk"
on b docker volume create --driver disks --opt "csi-shim.import=$(id_of app_data)" shared >/dev/null
prints FAILED_PRECONDITION run b --volume shared:/data "echo b >>/data/log" || fail "the plugin's attach does not keep it out"
quietly on b docker volume rm shared
equals a holders app_data || fail "it has taken the volume from the first host"

say "an upgrade of the shim"
make_newer_shim
says a "will not swap.*app-" wrap disks --replace || fail "the plugin is swapped under its containers"
compose stop
quietly on a csi-shim wait app_data
quietly on a csi-shim wrap disks --replace
compose start
within 10 "the volume is as it was" equals "db db db db db" log_of disks app_data
says a "would stop working: app_data, one" wrap disks --undo || fail "the shim can be taken from under them"

say "an attach that outlasts Docker's patience"
echo "ControllerPublishVolume delay=32s" >"$common/disks/faults"
prints "still at work" docker run --detach --name late --restart always --network none --stop-timeout 0 \
  --volume one:/data "$shell" "echo late >>/data/log; /busybox sleep 86400" || fail "Docker's error does not say why"
within 40 "the container runs in the end" equals "first late" log_of disks one
rm "$common/disks/faults"
docker rm --force late >/dev/null

say "removing"
compose down
quietly docker volume prune --all --force
equals "db db db db db" log_of disks app_data || fail "the data has not outlived its containers"
folder=$(data disks app_data)
compose down --volumes
[[ ! -e $folder ]] || fail "the disk is left"
within 15 "nothing is left attached" equals "" holders one
equals "" mounts_on a || fail "a mount is left"
expect_no_calls disks '.two_nodes or (.violation and .node == "a")' "the plugin saw a call out of order"

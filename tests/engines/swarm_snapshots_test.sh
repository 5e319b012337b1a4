#!/usr/bin/env bash
# Snapshots, restores, clones, imports and disks that are kept, with the volume in use on a worker.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

install_plugins() {
  install_plugin "$1" disks wrapped SAMPLE_SECRET=key=hush
  install_plugin "$1" basic wrapped SAMPLE_BASIC=1
  install_plugin "$1" deaf wrapped SAMPLE_IGNORE_SOURCE=1
}
shim() { on "$manager" csi-shim "$@"; }
listed() { shim snapshot list --json | jq -r "[.snapshots[] | $1] | join(\" \")"; }
stored() { find "$common/disks/$1" -mindepth 1 -maxdepth 1 | wc -l; }
# begin NAME PLUGIN OPTION...: asks for a volume with the secret, and does not wait.
begin() { docker volume create --driver "$2:latest" --type mount --secret "key=$token" "${@:3}" "$1" >/dev/null; }
# is_refused PATTERN PLUGIN OPTION...
is_refused() {
  begin "refused$((++refusals))" "${@:2}"
  within 20 "explain says: $1" says "$manager" "$1" explain "refused$refusals" --local
  equals "" volume "refused$refusals" '.Info.VolumeID // ""' || fail "it was created all the same"
  docker volume rm --force "refused$refusals" >/dev/null
}
# has_bytes VOLUME: a task on the worker reads what the database wrote first.
has_bytes() {
  within 40 "$1 is created" reads created "$1"
  start_service "read-$1" "$1" '/busybox sha256sum </data/file' --constraint node.hostname==c
  within 30 "and has the same bytes" equals "$bytes" docker service logs --raw "read-$1"
  docker service rm "read-$1" >/dev/null
  quietly shim wait "$1" --timeout 30s
}
# killed_during METHOD COMMAND...: the leader's shim dies after the plugin has done the work.
killed_during() {
  : >"$common/disks/started.jsonl"
  echo "$1 hang after" >"$common/disks/faults"
  "${@:2}" >"$common/command.log" 2>&1 &
  within 20 "the plugin has $1" grep -q "\"method\":\"$1\"" "$common/disks/started.jsonl"
  kill_child "$manager" proxy disks
  rm "$common/disks/faults"
  wait $! || fail "${*:2}: $(<"$common/command.log")"
}
is_gone() { not docker volume inspect "$1"; }

open_lab
start_nodes a b c
each "a b c" install_plugins
form_swarm manager b
join c worker
refusals=0
token=$(printf hush | docker secret create token -)
create_volume db disks --required-bytes 2G --secret "key=$token"
create_volume other deaf
start_service db db '/busybox head -c 300000 /dev/urandom >/data/new; /busybox mv /data/new /data/file' \
  --constraint node.hostname==c
folder=$(data disks db)
within 30 "the task has written on the worker" test -e "$folder/file"
bytes=$(sha256sum <"$folder/file")

say "snapshots"
create_volume plain basic
# At once, and on a follower, whose shim has had no call for it.
says b 'basic:latest cannot take snapshots.*CREATE_DELETE_SNAPSHOT' snapshot create plain || fail "that is not said"
killed_during CreateSnapshot on b csi-shim snapshot create db first --timeout 60s
says a '^first is ready\.$' snapshot create db first || fail "the same name does not give the same snapshot"
equals 1 stored snapshots || fail "the plugin has taken a second"
killed_during CreateVolume begin clone disks --opt csi-shim.from-volume=db
has_bytes clone
says a 'the snapshot first exists, and is of db' snapshot create clone first || fail "a name is given twice"
echo damaged >"$folder/file"

say "a schedule"
for run in 1 2; do
  quietly shim snapshot create db --keep 2 --timeout 30s
  within 5 "there are $run automatic ones" equals "$((run + 1))" stored snapshots
  second=$(date +%S)
  within 2 "their names have the second" not equals "$second" date +%S >/dev/null
done
before=$(listed .name)
echo "CreateSnapshot fail=INTERNAL" >"$common/disks/faults"
says a 'cannot take a snapshot of db: INTERNAL' snapshot create db --keep 1 || fail "the plugin's error is not shown"
rm "$common/disks/faults"
touch "$common/disks/snapshots-unready"
says a 'timed out while waiting for slow to be ready' snapshot create db slow --keep 1 --timeout 5s || fail "it does not wait"
[[ $(listed .name) == "$before "* ]] || fail "--keep has removed one too early: $(listed .name)"
is_refused 'the snapshot slow is not ready' disks --opt csi-shim.from-snapshot=slow
rm "$common/disks/snapshots-unready"
quietly shim snapshot create db --keep 2 --timeout 30s
read -r _ _ newer <<<"$before"
within 40 "--keep leaves the named ones and the two newest" prints "^first $newer slow db-[0-9-]+\$" listed 'select(.state == "ready") | .name'
equals 4 stored snapshots || fail "the plugin has $(stored snapshots) snapshots"

say "after the volume's end and a change of leader"
docker service rm db >/dev/null
quietly shim wait db --timeout 30s
docker volume rm db >/dev/null
within 20 "the volume is deleted" not test -e "$folder"
quietly docker node demote a
manager=b
within 60 "b leads" prints ' b .*Leader' docker node ls
killed_during CreateVolume begin db disks --opt csi-shim.from-snapshot=first
has_bytes db
equals 2147483648 volume db .Info.CapacityBytes || fail "it lacks its source's size"
killed_during DeleteSnapshot shim snapshot rm slow --timeout 60s
equals 3 stored snapshots || fail "the plugin still has it"

say "never an empty volume"
is_refused 'no snapshot absent' disks --opt csi-shim.from-snapshot=absent
is_refused 'no volume absent' disks --opt csi-shim.from-volume=absent
is_refused 'from-snapshot must be a name' disks --opt csi-shim.from-snapshot=
is_refused 'its source has 2GiB' disks --opt csi-shim.from-snapshot=first --required-bytes 1G
is_refused 'lacks CLONE_VOLUME' basic --opt csi-shim.from-volume=plain
is_refused 'so it may be empty' deaf --opt csi-shim.from-volume=other

say "a disk that exists"
cp -r "$(data disks db)" "$common/disks/volumes/by-hand"
is_refused 'does not confirm the disk absent' disks --opt csi-shim.import=absent
is_refused 'is the volume db already' disks --opt "csi-shim.import=$(volume db .Info.VolumeID)"
killed_during ValidateVolumeCapabilities begin adopted disks --opt csi-shim.import=by-hand
has_bytes adopted
is_refused 'is the volume adopted already' disks --opt csi-shim.import=by-hand

say "disks that are kept"
begin kept disks --opt csi-shim.keep=true --opt csi-shim.from-snapshot=first
has_bytes kept
id=$(volume kept .Info.VolumeID)
quietly docker node promote a
within 60 "a is a manager again" prints ' a .*Reachable' docker node ls
quietly docker node demote b
manager=a
within 60 "and leads" prints ' a .*Leader' docker node ls
docker volume rm kept adopted >/dev/null
kill_child a proxy disks
within 40 "their records are gone" eval 'is_gone kept && is_gone adopted'
expect_no_calls disks ".method == \"DeleteVolume\" and (.volume_id == \"by-hand\" or .volume_id == \"$id\")" "a kept disk was deleted"
begin kept disks --opt csi-shim.from-snapshot=first
within 20 "a new volume of that name does not get the disk" says a "answered with $id, which was kept" explain kept --local
docker volume rm --force kept >/dev/null
command=$(trace_of a disks | jq -r "select(.volume_id == \"$id\") | .reason // empty" | sed -n 's/.*to get it back: //p' | tail -n 1)
quietly on a sh -c "$command"
has_bytes kept
equals kept volume kept .Info.VolumeContext.name || fail "it has lost its context"
expect_no_calls disks .violation "a call was out of order"

#!/usr/bin/env bash
# `copy` from a worker's local volume, between plugins and between zones, and what it refuses.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"

install_plugins() {
  install_plugin "$1" zonal wrapped "SAMPLE_ZONE=$([[ $1 == a ]] && echo east || echo west)"
  install_plugin "$1" plain wrapped SAMPLE_NO_ATTACH=1 CSI_SHIM_HIDE_CAPABILITIES=snapshots,clones
}
open_lab
start_nodes a b
each "a b" install_plugins
form_swarm worker b
copy() { on a csi-shim copy "$@"; }
nothing_is_left() { equals "" own_objects; }

say "from a local volume on a worker"
quietly on b docker volume create old
old=$LAB/nodes/b/lib/volumes/old/_data
make_files "$old"
quietly on b docker run --detach --name user --network none --stop-timeout 0 --volume old:/data "$shell" "/busybox sleep 86400"
within 60 "the worker loses the shim's image, which the first task has to wait for" \
  on b docker image rm --force localhost:0/csi-shim-holder:1
prints "in use by user.*stop that first" copy b:old first --driver plain || fail "a source that is written is copied"
on b docker rm --force user >/dev/null
prints "no local volume odl" copy b:odl first --driver plain || fail "a name that is mistyped is copied"
equals old on b docker volume ls -q || fail "that has made a volume"
prints "add --driver" copy b:old first || fail "a target that is missing is not explained"
prints "first is whole: 9 files" copy b:old first --driver plain || fail "the copy has failed"
expect_same "$old" "$(data plain first)"
prints "the target has data" copy b:old first || fail "a target with data is not refused"
expect_same "$old" "$(data plain first)"

say "between plugins, and between zones"
quietly copy first east --driver zonal --opt csi-shim.topology=zone=east
quietly copy east west --driver zonal --opt csi-shim.topology=zone=west
expect_same "$old" "$(data zonal west)"

say "a source that is being written"
rm "$(data zonal west)"/{pipe,sparse} # The sample plugin's snapshots cannot have these.
serve one "$(named plain first)" true
serve two "$(named zonal west)" "while /busybox sleep 0.05; do echo >>/data/log; done"
within 60 "both run" equals "1/1 1/1" sh -c "$engines/lab enter a docker service ls --format '{{.Replicas}}' -f name=one -f name=two | xargs"
prints "being written by one, and the plugin has neither" copy first second --driver plain || fail "it is copied as it is"
prints "in use by one; stop that" copy east first || fail "a target that is in use is not refused"
echo hush | docker secret create RESTIC_PASSWORD - >/dev/null
stopping=(csi-shim backup create first --to s3:192.0.2.9/none --secret RESTIC_PASSWORD --image localhost:0/absent)
prints "by one.*add --stop" on a "${stopping[@]}" || fail "a backup does not say what it needs"
prints "localhost:0.absent" script -qec "$engines/lab enter a ${stopping[*]}" /dev/null <<<y ||
  fail "at a terminal, it does not offer to stop the writer"
within 30 "after that has failed, the writer runs again" prints . tasks one Running
quietly copy west second --driver plain
[[ -s $(data plain second)/log ]] || fail "the snapshot has not stood in for it"
docker service rm one two >/dev/null
within 30 "nothing is left" nothing_is_left
equals "" ls "$common/zonal/snapshots" || fail "a snapshot is left"

say "a copy that is cut short"
head -c 100M /dev/urandom >"$old/large"
on b docker volume rm --force first >/dev/null
quietly docker volume create --driver plain third
within 20 "the target is created" reads created third
echo "NodePublishVolume volume=$(volume third .Info.VolumeID) hang" >"$common/plain/faults"
copy b:old third >"$common/last-output" 2>&1 &
within 30 "its tasks are placed" prints csi-shim-fill docker service ls
serve early "$(named plain third)" "/busybox ls -A /data >/data/seen"
# The source's end is held still, so that the target's end begins and cannot finish.
sender=$(on b docker ps -q --filter name=csi-shim-send)
quietly on b docker pause "$sender"
rm "$common/plain/faults"
within 30 "the target is being written" test -e "$(data plain third)/.csi-shim-partial"
quietly on b docker kill "$sender"
not wait $! || fail "a copy without its source has succeeded"
within 20 "a task waits, explained" says a "early.1.*copy or restore into it is not finished" status
throughout 3 "and does not get the volume" not test -e "$(data plain third)/seen"
quietly copy b:old third
within 60 "it gets the copy once that is whole" grep -qx large "$(data plain third)/seen"
not grep -q partial "$(data plain third)/seen" || fail "it has seen a part of the copy"
docker service rm early >/dev/null
within 30 "nothing is left" nothing_is_left

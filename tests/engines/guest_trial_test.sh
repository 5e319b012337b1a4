#!/usr/bin/env bash
# The trial on the sample plugin's ext4 disks. Its power cut also tests the ledger, and at the end a
# node that still runs is detached.
# shellcheck source=tests/engines/sample_disks.sh
source "$(dirname "$0")/sample_disks.sh"

disk_mount() { on "$1" grep -m 1 ^/dev/nbd /proc/mounts; }
mounted_at() { disk_mount "$1" | cut -d ' ' -f 2; }
ledger_has() { equals 1 sqlite3 "$common/state/ledger.db" "SELECT count(*) FROM steps WHERE $1"; }

# The leader loses its power while an attach for b has been carried out, but not answered.
cut_power() {
  state=$(state_dir a trial)
  create_volume late trial --required-bytes 16M
  late=$(volume late .Info.VolumeID)
  local data
  data=$(mounted_at a)
  # The next shim would mend the ledger, so the test looks at a copy from before Docker's start.
  printf '[Service]\nExecStartPre=-cp -r %s /common/state\n' "$state" |
    on a tee /etc/systemd/system/docker.service.d/copy.conf >/dev/null
  # From here on, only a sync puts anything on a disk. The controls are written before the ledger's
  # entry, so they would be saved by anything that saved that by chance.
  # shellcheck disable=SC2016  # The inner shell expands this.
  on a sh -ec 'echo 0 >/proc/sys/vm/dirty_writeback_centisecs
    for folder; do echo synced >"$folder/control"; done
    sync
    for folder; do echo unsynced >>"$folder/control"; done' sh "$state" "$data"
  echo "ControllerPublishVolume volume=$late hang after" >"$disks/faults"
  quietly docker service create --detach --no-resolve-image --name late --constraint node.hostname==b \
    --mount type=cluster,source=late,target=/data "$postgres_image" busybox sleep 3600
  within 60 "the storage has attached a second volume, and does not answer" equals b attached disks late
  lab down a
  rm "$disks/faults"
}

step_ledger() {
  # A file may have its new length, with zeros in place of what was written.
  equals synced tr -d '\0' <"$common/state/control" || fail "the node's own disk has lost no unsynced write"
  on a cat "$(mounted_at a)/control" | equals synced tr -d '\0' ||
    fail "the volume has lost no unsynced write"
  say "the power cut has lost the unsynced writes, on the node's disk and on the volume"
  equals ok sqlite3 "$common/state/ledger.db" 'PRAGMA integrity_check' || fail "the ledger is damaged"
  [[ -e $common/state/ledger.complete ]] || fail "the ledger does not count as complete"
  ledger_has "volume_id = '$late' AND state = 'attached' AND place = 'b' AND uncertain" ||
    fail "the ledger has lost the attach that was under way"
  local kind
  for kind in attached staged published; do
    ledger_has "volume_id = '$(volume data .Info.VolumeID)' AND state = '$kind'" ||
      fail "the ledger has lost that the database's volume was $kind"
  done
  not prints damaged on a ls "$state" || fail "the shim has set its ledger aside"
  say "the ledger has every step, and the attach that was under way"
  docker service rm late >/dev/null
  within 120 "that volume is detached again" equals "" attached disks late
}

# write_on_b DEVICE TEXT: into the grown disk's last block, which is free. ext4 is left out of it,
# because that turns read-only at its first error.
write_on_b() {
  echo "$2" | on b timeout 60 dd "of=$1" bs=4096 seek=$((grown_size * 256 - 1)) conv=sync oflag=direct status=none
}
is_on_disk() { grep -qaF "$1" "$(data disks data)/disk"; }

step_detach() {
  local device
  device=$(disk_mount b | cut -d ' ' -f 1)
  # This mount outlasts whatever Docker does with the task.
  on b mount --bind "$(mounted_at b)" /mnt
  write_on_b "$device" written-while-attached
  is_on_disk written-while-attached || fail "a write does not show in the disk's file"
  lab pause b
  stop_writer
  docker node rm --force b >/dev/null
  read -r here there <<<"a b"
  run_database data
  write_to "$journal"
  await_database data
  lab resume b
  prints "Input/output error" write_on_b "$device" written-once-detached || fail "b can still write"
  prints "Input/output error" on b dd "if=$device" of=/dev/null bs=4096 count=1 iflag=direct ||
    fail "b can still read"
  prints 192.0.2.9:10809 on b ss -Htn state established || fail "b has only lost its connection"
  not is_on_disk written-once-detached || fail "a write of b has reached the disk"
  say "b is shut out"
  survives "a detach from a node that still ran"
}

sample_trial --steps "move cut ledger resize restore detach"
expect_no_calls disks .violation "a call was out of order"

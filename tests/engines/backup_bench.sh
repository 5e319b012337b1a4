#!/usr/bin/env bash
# Two rows of the benchmark's table: a copy and a backup of 1 GiB on a real swarm, against `cp -a`
# and restic alone on the same files. The median of three each.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

open_lab
start_s3
start_nodes a
install_plugin a disks wrapped
import_restic a
form_swarm worker
given=(--image "$restic_image")
for key in "${!backup_secrets[@]}"; do
  printf %s "${backup_secrets[$key]}" | docker secret create "$key" - >/dev/null
  given+=(--secret "$key")
done
create_volume data disks
files=$(data disks data)
head -c 1G /dev/urandom | split -b 4M - "$files/"
await_s3

# measure NAME COMMAND...
measure() {
  local start
  sync
  start=$(now_ms)
  quietly "${@:2}"
  echo $(($(now_ms) - start)) >>"$common/$1.ms"
}
restic_alone() { restic init && restic backup "$files"; }
first=$s3
for round in 1 2 3; do
  measure cp cp -a "$files" "$common/plain"
  rm -r "$common/plain"
  measure copy on a csi-shim copy data "copy$round" --driver disks
  find "$(data disks "copy$round")" -type f -delete
  s3=$first-alone$round measure restic restic_alone
  measure backup on a csi-shim backup create data --to "$first-shim$round" "${given[@]}"
done

median() { sort -n "$common/$1.ms" | sed -n 2p; }
# compare WORK NAME BASE WORDS
compare() {
  row "$1" "$(seconds "$(median "$2")"); $4 $(seconds "$(median "$3")")" "at most 1.2 times, plus 15 s" \
    "$(median "$2")" $(($(median "$3") * 12 / 10 + 15000))
}
compare "Swarm: a copy of 1 GiB, synced and read back" copy cp "\`cp -a\`"
compare "Swarm: a first backup of 1 GiB from a snapshot" backup restic "restic alone"
rm -r "$LAB/s3"

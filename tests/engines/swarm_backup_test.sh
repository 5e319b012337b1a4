#!/usr/bin/env bash
# PostgreSQL under writes is backed up to S3, through faults and on a schedule. Then the swarm and
# its storage are deleted, and a new one gets the database back.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/postgres.sh
source "$engines/postgres.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"

furnish() {
  install_plugin "$1" "$plugin" wrapped "${settings[@]}"
  import_restic "$1"
}
start_swarm() {
  local key
  prepare_postgres
  start_nodes "$@"
  each "$*" furnish
  import_postgres a
  form_swarm manager "${@:2}"
  for key in "${!backup_secrets[@]}"; do
    printf '%s\r\n' "${backup_secrets[$key]}" | docker secret create "$key" - >/dev/null
  done
  await_s3
}
run_database() {
  quietly docker service create --detach --no-resolve-image --name db --network host --stop-signal INT \
    --constraint node.hostname==a --mount "$(named "$plugin" data)" \
    --mount type=bind,source=/common,target=/common,readonly "$postgres_image" sh /common/postgres
  within 90 "PostgreSQL answers" sql 192.0.2.1 'SELECT 1'
}
given=(--image "$restic_image" --secret RESTIC_PASSWORD --secret AWS_ACCESS_KEY_ID --secret AWS_SECRET_ACCESS_KEY)
backup() { on "$manager" csi-shim backup "$@" "${given[@]}"; }
leftovers() {
  docker service ls --format '{{.Name}}' | grep -E '^csi-shim-(backup|list|fill|prune|unlock|forget)' || true
  docker volume ls --cluster | grep scratch || true
  on "$manager" csi-shim snapshot list | grep scratch || true
  locks
}

open_lab
lab install guests
start_s3
plugin=disks settings=(CSI_SHIM_SETTLE_TIME=3s CSI_SHIM_METRICS=127.0.0.1:9808)
start_swarm a b c
run_database
create_table 192.0.2.1
journal=$LAB/acknowledged
rm -f "$journal"
start_writer "$journal" 192.0.2.1
await_commits "$journal"

say "wrong calls"
prints "on the network" backup create data --to /mnt/backups || fail "a folder in the container is accepted"
prints "no password" backup create data --to rest:http://me:hush@192.0.2.9 || fail "a password is stored"
prints "RESTIC_PASSWORD names no secret" on a csi-shim backup create data --to $s3 --secret RESTIC_PASSWORD=hush ||
  fail "a password in the place of its name is stored"

say "a backup while the database runs"
cp "$journal" "$journal.before"
prints "of data, with .* is made" backup create data --to $s3 || fail "it has failed"
equals "" leftovers || fail "it has left $(leftovers)"
equals 1 sh -c "$engines/lab enter a docker service ps -q db | wc -l" || fail "the database was stopped"
first=$(backup list data --from $s3 --json | jq -er '.backups[0].id')
printf wrong | docker secret create wrong - >/dev/null
prints "wrong password" on a csi-shim backup list --from $s3 --image $restic_image --secret RESTIC_PASSWORD=wrong \
  --secret AWS_ACCESS_KEY_ID --secret AWS_SECRET_ACCESS_KEY || fail "restic's error is not shown"

say "Ctrl-C while restic has its lock, with the database stopped"
truncate -s 200G "$(data disks data)/slow"
# shellcheck disable=SC2016  # The inner shell expands these.
on a sh -c 'echo $$ >/run/backup.pid; exec csi-shim backup "$@"' sh create data --to $s3 --stop "${given[@]}" \
  >"$common/last-output" 2>&1 &
within 60 "it shows progress" grep -q "backing up: .* of 200" "$common/last-output"
docker service ls -q | xargs "$engines/lab" enter a docker service inspect >"$common/specs"
docker config ls -q | xargs "$engines/lab" enter a docker config inspect >>"$common/specs"
prints . locks || fail "restic has no lock, so nothing is shown"
# shellcheck disable=SC2016  # Likewise.
on a sh -c 'kill -INT "$(cat /run/backup.pid)"'
not wait $! || fail "it has succeeded"
rm "$(data disks data)/slow"
equals "" leftovers || fail "it has left $(leftovers)"
await_commits "$journal"

say "a schedule, which outlasts its leader"
prints "schedule rm backup-data-" backup create data --to $s3 --every 20s --keep 2 || fail "it is not kept"
quietly on a csi-shim snapshot create data --every 10s --keep 2
lead() { docker node ls --format '{{.Hostname}} {{.ManagerStatus}}' | awk '$2 == "Leader" { print $1 }'; }
within 60 "a run is under way" prints scratch docker volume ls --cluster
manager=b
restart_dockerd "$(lead)" -KILL
newest() { restic snapshots --no-lock --json | jq -r '.[-1].short_id'; }
for round in 1 2; do
  last=$(newest)
  within 120 "backup $round after that is made" not equals "$last" newest
done
within 60 "only the newest two are kept" equals 2 backups
not prints "$first" restic snapshots --no-lock || fail "the oldest is kept"
not says b "has failed" trace --local || fail "the new leader has not carried the run on"
within 20 "no volume is stuck" not says b stuck status --local
equals true sh -c "echo '$(restic snapshots --no-lock --json)' | gojq 'map(.tags) | length == (unique | length)'" ||
  fail "a run has made two backups"
within 10 "status has the ages" says b " data +[0-9]+s ago +[0-9]+s ago" status --local
prints 'backup_age_seconds.volume="data"' on b busybox wget -qO- http://127.0.0.1:9808/metrics || fail "the metric is missing"
within 30 "two snapshots are kept" equals 2 sh -c "$engines/lab enter b csi-shim snapshot list | grep -c '^data-.* ready'"
quietly on b csi-shim schedule rm snapshot-data

say "a run that fails"
echo "CreateSnapshot fail=RESOURCE_EXHAUSTED" >"$common/disks/faults"
within 90 "doctor has the plugin's error" says b "problem .*backup of data .* failed.*RESOURCE_EXHAUSTED" doctor --local
equals 2 backups || fail "a run that failed has removed a backup"
rm "$common/disks/faults"
quietly on b csi-shim schedule rm "$(on b csi-shim schedule list --json | jq -r '.orders[0].name')"
says b "No schedules" schedule list || fail "a schedule is left"
within 60 "nothing else is left" equals "" leftovers

say "the last backup"
within 90 "PostgreSQL answers" sql 192.0.2.1 'SELECT 1'
await_commits "$journal"
cp "$journal" "$journal.before"
quietly backup create data --to $s3
quietly backup rm "$(restic snapshots --no-lock --json | jq -r '.[0].short_id')" --from $s3
equals 2 backups || fail "it is not removed"
expect_no_secrets "$common/specs" "$LAB"/nodes/*/dockerd.log "$LAB"/nodes/*/lib/plugins/*/propagated-mount/.csi-shim \
  "$LAB"/nodes/*/lib/containers

say "a new cluster, with another plugin"
mv "$common/bin" "$LAB/bin"
lab clean
mkdir -p "$common"
mv "$LAB/bin" "$common/"
restart_s3
manager=a plugin=other settings=(SAMPLE_NO_ATTACH=1)
start_swarm a
prints "is restored and checked" backup restore data data --driver other --from $s3 || fail "the restore has failed"
prints "the target has data" backup restore data data --from $s3 || fail "a restore writes over data"
quietly restic restore latest --target "$common/plain"
diff -r "$common/plain/volume" "$(data other data)" || fail "plain restic restores something else"
run_database
expect_rows 192.0.2.1 "$journal.before" "the restore"
equals "" leftovers || fail "it has left $(leftovers)"

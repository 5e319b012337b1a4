#!/usr/bin/env bash
# On Nomad: copies, snapshots and schedules, and PostgreSQL under writes backed up to S3. Then the
# cluster and its storage are deleted, and a new one gets the database back.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/postgres.sh
source "$engines/postgres.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"

# start_nomad NODES start_s3|restart_s3
start_nomad() {
  local node key items=()
  start_cluster "$1"
  "$2"
  lab install guests
  prepare_postgres
  import_postgres n1
  for node in "${nodes[@]}"; do import_restic "$node"; done
  for key in observe repair backup; do apply_policy $key sample; done
  install_plugin monolith with
  for key in "${!backup_secrets[@]}"; do items+=("$key=${backup_secrets[$key]}"); done
  quietly nomad var put csi-shim-data/secrets/s3 "${items[@]}"
  put acl/policy/operator "$(jq -n --rawfile rules "$jobs/backup.policy.hcl" '{Name: "operator", Rules: $rules}')"
  least=$(api PUT acl/token '{"Type": "client", "Policies": ["operator"]}' | jq -r .SecretID)
  await_s3
}
# run_with JOB VOLUME IMAGE ARGUMENT...
run_with() {
  put jobs "$(jq -n --arg id "$1" --arg volume "$2" --arg image "$3" --args '{Job: {ID: $id, Datacenters: ["dc1"],
    Constraints: [{LTarget: "${node.unique.name}", Operand: "=", RTarget: "n1"}],
    TaskGroups: [{Name: "main", Volumes: {data: {Type: "csi", Source: $volume, AccessMode: "single-node-writer",
      AttachmentMode: "file-system"}}, Update: {MinHealthyTime: 1e8}, Tasks: [{Name: "main", Driver: "docker",
      KillSignal: "SIGINT", VolumeMounts: [{Volume: "data", Destination: "/data"}],
      Config: {image: $image, args: $ARGS.positional, network_mode: "host", volumes: ["/common:/common:ro"]}}]}]}}' -- "${@:4}")"
}
run_database() {
  run_with db data "$postgres_image" sh /common/postgres
  within 90 "PostgreSQL answers" sql 192.0.2.1 'SELECT 1'
}
operator() { as_operator "${here:-n1}" "NOMAD_TOKEN=$least" csi-shim "$@"; }
backup() { operator backup "$@" --image "$restic_image" --secret csi-shim-data/secrets/s3; }
data() { echo "$storage/volumes/$(csi_id "$1")"; }
leftovers() {
  api GET 'jobs?namespace=*' | jq -r '.[].ID | select(startswith("csi-shim"))'
  api GET 'volumes?type=csi&namespace=*' | jq -r '.[].ID | select(endswith("scratch"))'
  api GET 'vars?namespace=*' | jq -r '.[].Path | select(test("nomad/jobs/csi-shim|scratch|unfinished"))'
  ! grep -ls csi-shim "$storage"/state/snapshots/* || true
  locks
}

start_nomad 2 start_s3
create_volume data
run_database
create_table 192.0.2.1
journal=$LAB/acknowledged
rm -f "$journal"
start_writer "$journal" 192.0.2.1
await_commits "$journal"

say "a backup while the database runs, and one with the database stopped"
prints "of data@default, with .* is made" backup create data --to $s3 || fail "it has failed"
equals 1 allocations db . || fail "the database was stopped"
quietly backup create data --to $s3 --stop --keep 1
equals 1 backups || fail "the old one is kept"
within 60 "the database runs again" runs db
await_commits "$journal"
equals "" leftovers || fail "they have left $(leftovers)"

say "a copy of a local volume, into another namespace"
put namespace/apps '{"Name": "apps"}'
quietly on n2 docker volume create old
old=$LAB/nodes/n2/lib/volumes/old/_data
make_files "$old"
create_volume first@apps
quietly operator copy n2:old first@apps
expect_same "$old" "$(data first@apps)"

say "a copy that is cut short"
faults "NodePublishVolume volume=$(csi_id first@apps) fail=DATA_LOSS"
prints DataLoss operator copy first@apps second --driver sample || fail "the plugin's error is not shown"
faults ''
run_with early second busybox:1 sh -c '/busybox ls -A /data >/data/seen; /busybox sleep 86400'
within 30 "a task fails, explained" prints "copy or restore into it is not finished" api GET job/early/allocations
[[ ! -e $(data second)/seen ]] || fail "it has got the volume"
stop early
within 30 "its claim ends" is_unclaimed second
quietly operator copy first@apps second
expect_same "$old" "$(data second)"

say "snapshots, and schedules that outlast the acting shim"
quietly operator snapshot create data named
quietly operator snapshot create data --every 10s --keep 2
prints "schedule rm backup-data-" backup create data --to $s3 --every 20s --keep 2 || fail "it is not kept"
within 60 "a run is under way" holds 'volumes?type=csi' 'any(.ID | endswith("scratch"))'
kill_child "$(acting_node)" monolith proxy
newest() { restic snapshots --no-lock --json | jq -r '.[-1].short_id'; }
for round in 1 2; do
  last=$(newest)
  within 120 "backup $round after that is made" not equals "$last" newest
done
within 60 "only the newest two are kept" equals 2 backups
within 10 "status has the ages" prints "^data[^ ]* +[0-9]+s ago +[0-9]+s ago" on n2 csi-shim status
for name in $(operator schedule list --json | jq -r '.orders[].name'); do quietly operator schedule rm "$name"; done
equals "3 3" echo "$(operator snapshot list data | grep -c ready)" "$(find "$storage/state/snapshots" -type f | wc -l)" ||
  fail "it has kept other snapshots: $(operator snapshot list)"
quietly operator snapshot rm named
equals "" leftovers || fail "they have left $(leftovers)"

say "the last backup"
await_commits "$journal"
cp "$journal" "$journal.before"
quietly backup create data --to $s3
expect_no_secrets "$LAB"/nodes/*/nomad.log "$LAB"/nodes/*/srv/nomad/client/csi/*/*/.csi-shim

say "a new cluster"
exec 9>&-
start_nomad 1 restart_s3
prints "is restored and checked" backup restore data data --driver sample --from $s3 || fail "the restore has failed"
run_database
expect_rows 192.0.2.1 "$journal.before" "the restore"
equals "" leftovers || fail "it has left $(leftovers)"

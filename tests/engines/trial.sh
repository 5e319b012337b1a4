# shellcheck shell=bash
# The steps of `trial`. trial_swarm.sh and trial_nomad.sh say how a user does each on that engine.
# shellcheck source=tests/engines/postgres.sh
source "$(dirname "${BASH_SOURCE[0]}")/postgres.sh"

changes=() wrap_words=() settings=() options=() copy_options=() secrets=() not_offered=()
files='' server='' plugin_job='' size=1024 stop_for_copy=false repair_owners=false
steps="move cut resize restore"
# The database's node, and the other guest.
here='' there=''
journal=$LAB/nodes/acknowledged

read_options() {
  while [[ ${1:-} == --?* ]]; do
    case $1 in
      --stop-for-copy) stop_for_copy=true && shift && continue ;;
      --repair-owners) repair_owners=true && shift && continue ;;
    esac
    (($# > 1)) || fail "$1 needs a value"
    case $1 in
      --change) changes+=(--change "$2") ;;
      --files) files=$2 ;;
      --server) server=$2 ;;
      --wrap) wrap_words+=("$2") ;;
      --set) settings+=("$2") ;;
      --nomad) plugin_job=$2 ;;
      --opt) options+=("$2") ;;
      --copy-opt) copy_options+=("$2") ;;
      --secret) secrets+=("$2") ;;
      --size) size=$2 ;;
      --steps) steps=$2 ;;
      *) fail "there is no option $1" ;;
    esac
    shift 2
  done
  [[ -f ${1:-} && -n ${2:-} && ${3:---} == -- ]] || fail "give an archive and the name of its image"
  archive=$1 image=$2
  wrap_words+=("${@:3}")
  local step
  for step in $steps; do declare -F "step_$step" >/dev/null || fail "there is no step $step"; done
}

address() { echo "192.0.2.$(<"$LAB/nodes/$1/number")"; }

# Once the lab is open.
start_storage() {
  prepare_postgres
  cp "$archive" "$common/plugin.tar"
  [[ -z $server ]] || lab host storage 9 bash -c "$server"
}

# furnish NODE
furnish() {
  [[ -z $files ]] || tar -C "$files" -c . | on "$1" tar -C / -x --no-overwrite-dir --keep-directory-symlink
  if tar -tf "$archive" manifest.json >/dev/null 2>&1; then
    quietly on "$1" docker load --input /common/plugin.tar
  else
    quietly on "$1" docker import "${changes[@]}" /common/plugin.tar "$image"
  fi
  import_postgres "$1"
}

answers() { is_running "$1" && sql "$(address "$here")" 'SELECT 1'; }
await_database() { within 240 "PostgreSQL answers on $here, on $1" answers "$1"; }
write_to() { start_writer "$1" "$(address "$here"),$(address "$there")"; }

# survives WHAT: the database is back with every row, and takes more.
survives() {
  await_database data
  expect_rows "$(address "$here")" "$journal" "$1"
  await_commits "$journal"
}

# offered WHAT COMMAND...: false if the plugin lacks it. Any other error fails the trial.
offered() {
  local output
  if output=$("${@:2}" 2>&1); then
    say "$1: $(tail -n 1 <<<"$output")"
    return
  fi
  grep -qE "$lacks" <<<"$output" || fail "$1: $output"
  say "NOT OFFERED: $1: $(tail -n 1 <<<"$output")"
  not_offered+=("$1")
  return 1
}

step_move() {
  read -r here there <<<"$there $here"
  run_database data
  survives "${1:-a move}"
}

# A test can do more at this moment.
cut_power() { lab down "$here"; }

step_cut() {
  cut_power
  boot "$here"
  survives "a power cut"
}

step_reboot() {
  lab halt "$here"
  boot "$here"
  survives "a reboot"
}

# Long enough for the engine to take the node for down.
step_pause() {
  lab pause "$here"
  throughout 40 "the database does not answer" not sql "$(address "$here")" 'SELECT 1'
  lab resume "$here"
  survives "a pause"
}

is_larger_than() { (($(file_system "$(address "$here")" | cut -d ' ' -f 2) > $1)); }

step_resize() {
  local device before
  read -r device before < <(file_system "$(address "$here")")
  grown_size=$((${grown_size:-$size} + size))
  offered resize resize_volume data "$grown_size" || return 0
  if [[ $device == /dev/* ]]; then
    within 60 "the task sees a larger file system" is_larger_than "$before"
  else
    say "the size that the task sees is not checked, as $device is not a disk"
  fi
  step_move "a resize and a new stage"
}

# switch_to VOLUME JOURNAL WHAT
switch_to() {
  run_database "$1"
  await_database "$1"
  expect_rows "$(address "$here")" "$2" "$3"
}

# A plugin without snapshots is asked for a clone.
step_restore() {
  local kind=restore copied=$journal.copied last
  if $stop_for_copy; then stop_database; fi
  cp "$journal" "$copied"
  if ! offered snapshot take_snapshot data; then
    kind=clone
    offered clone create_copy volume data copy || kind=
  fi
  if $stop_for_copy; then run_database data; fi
  survives "a copy was asked for"
  [[ -n $kind ]] || return 0
  [[ $kind == clone ]] || quietly create_copy snapshot data copy

  stop_writer
  if $repair_owners; then touch "$common/repair-owners"; fi
  switch_to copy "$copied" "a $kind"
  rm -f "$common/repair-owners"
  last=$(acknowledged "$journal" | tail -n 1)
  equals 0 sql "$(address "$here")" "SELECT count(*) FROM commits WHERE id = '$last'" ||
    fail "the $kind has a row that its source got later"
  write_to "$copied"
  await_commits "$copied"
  stop_writer

  run_database data
  remove_volume copy
  write_to "$journal"
  survives "the $kind was used and removed, in its source"
}

step_verify() { verify_plugin || fail "csi-shim verify has failed"; }

# A test can replace the engine's functions at this moment.
adapt_trial() { :; }

run_trial() {
  read_options "$@"
  if [[ -n $plugin_job ]]; then
    # shellcheck source=/dev/null  # It defines the same functions as the other.
    source "$engines/trial_nomad.sh"
  else
    # shellcheck source=tests/engines/trial_swarm.sh
    source "$engines/trial_swarm.sh"
  fi
  adapt_trial
  start_engine
  say "$(on "$here" csi-shim --version) runs with $image"
  quietly create_data data
  run_database data
  await_database data
  create_table "$(address "$here")"
  write_to "$journal"
  await_commits "$journal"
  local step
  for step in $steps; do
    say "== $step"
    "step_$step"
  done
  stop_writer
  expect_rows "$(address "$here")" "$journal" "all steps"
  say "The trial is passed. Not offered by the plugin: ${not_offered[*]:-nothing}."
}

# shellcheck shell=bash
# For rows of the benchmark's table. Only the rows go to standard output.
exec 4>&1 >&2

declare -A took
# timed NAME WHAT COMMAND...: waits for COMMAND, and notes the time since $start.
timed() {
  within "${longest:-240}" "${@:2}"
  took[${kind:?} $1]=$(($(now_ms) - ${start:?}))
}

# ratio A B
ratio() { awk -v a="$1" -v b="$2" 'BEGIN { printf "%.2f", a / b }'; }
seconds() { awk -v ms="$1" 'BEGIN { printf "%.1f s", ms / 1000 }'; }

# row WORK MEASURED TARGET [VALUE LIMIT]
row() {
  local verdict=
  (($# == 3)) || verdict=$(awk -v a="$4" -v b="$5" 'BEGIN { print a <= b ? "yes" : "NO" }')
  echo "| $1 | $2 | $3 | $verdict |" >&4
}

# From the first attach to the last mount in the plugin's log of calls, in milliseconds.
attach_span() {
  jq -s '((map(select(.method == "NodePublishVolume" and .code == "OK").end) | max) -
    (map(select(.method == "ControllerPublishVolume").start) | min)) / 1000 | floor' "$1"
}

# attach_row WORK LIMIT: one attach of 4 s at a time for each node would take 16 s.
attach_row() {
  local times
  times=$(ratio "${took[wrapped attach]}" 16000)
  row "$1" "$(seconds "${took[wrapped attach]}"): $times times the limit of 16 s; bare $(seconds "${took[bare attach]}")" \
    "at most $2 times" "$times" "$2"
}

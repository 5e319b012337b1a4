#!/usr/bin/env bash
# One row of the benchmark's table: from `docker service rm` to "created" on a real swarm, through
# the shim with a plugin that stages, and bare with one that does not. The median of five each.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

exec 3>&1 >&2
open_lab
start_nodes a
install_plugin a wrapped wrapped
install_plugin a bare bare SAMPLE_NO_STAGE=1
form_swarm worker
for plugin in wrapped bare; do create_volume "$plugin" "$plugin" --scope single --sharing none; done

for _ in 1 2 3 4 5; do
  for plugin in wrapped bare; do
    start_service user "$plugin" true
    within 30 "a service runs on $plugin" runs_on user a
    start=$(now_ms)
    docker service rm user >/dev/null
    until reads created "$plugin"; do (($(now_ms) - start < 30000)) || fail "$plugin stays in use"; done
    echo $(($(now_ms) - start)) >>"$common/$plugin.ms"
  done
done

median() { sort -n "$common/$1.ms" | sed -n 3p; }
verdict=NO
(($(median wrapped) - $(median bare) > 500)) || verdict=yes
echo "| \`service rm\` to \"created\" on a real swarm | $(median wrapped) ms; bare, without unstage," \
  "$(median bare) ms | at most 500 ms more | $verdict |" >&3

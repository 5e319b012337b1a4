#!/usr/bin/env bash
# Runs the steps by hand of docs/upgrade.md on a swarm whose volume is in use: from the plugin as it was
# installed to a wrapped one, to a newer shim, and back.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

open_lab
start_nodes a b
plugin=sample:latest

# step HOST NODE HEADING: runs the manual's block under that heading.
step() {
  local block
  block=$(awk -v heading="$3" '/^#/ { here = index($0, heading) }
    /^```/ { inside = !inside; next } here && inside' "$engines/../../docs/upgrade.md")
  [[ -n $block ]] || fail "docs/upgrade.md has no commands under '$3'"
  on "$1" env NODE="$2" PLUGIN=$plugin PATH=/common/bin:/usr/bin timeout 60 sh -ec "$block" ||
    fail "step '$3' for $2"
}

records() { cat "$common"/sample/volumes/*/records; }
writes_on() { [[ $(records | tail -n 1) == *" $1" ]]; }

# roll HEADING CHECK: the leader is the first to get the shim, and the last to lose it.
roll() {
  local pair node pairs=(a:b b:a)
  [[ $1 != Going* ]] || pairs=(b:a a:b)
  for pair in "${pairs[@]}"; do
    node=${pair%:*}
    step a "$node" "1. Drain"
    step "$node" "$node" "2. Wait"
    [[ $1 != Going* ]] || within 30 "the writer runs elsewhere" writes_on "${pair#*:}"
    step "$node" "$node" "$1"
    within 60 "the writer has moved to ${pair#*:}" writes_on "${pair#*:}"
    step a "$node" "4. Put"
    "$2" "$node" $plugin || fail "$2 $node"
    prints SAMPLE_MAKE_STAGING=1 on "$node" docker plugin inspect $plugin || fail "a setting is lost"
  done
}

each "a b" install_plugin sample bare
form_swarm worker b
docker node update --availability pause a
create_volume data sample --sharing all
# shellcheck disable=SC2016  # The container's shell expands these.
start_service writer data 'n=$(/busybox wc -l </data/records)
  while :; do echo "$((n += 1)) $HOSTNAME" >>/data/records; /busybox sleep 0.2; done'
within 30 "the writer runs on b, without the shim" writes_on b
docker node update --availability active a

prints "will not swap.*container writer" on b csi-shim wrap $plugin --replace ||
  fail "a plugin was swapped under a running container"

say "to the wrapped plugin"
roll "3. Swap" has_this_shim
say "to a newer shim"
make_newer_shim
roll "3. Swap" has_this_shim
say "and back"
roll "Going back by hand" has_no_shim

records | awk '$1 != NR { exit 1 }' || fail "records were lost or written twice"
say "passed, with $(records | wc -l) records"

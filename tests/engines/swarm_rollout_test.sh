#!/usr/bin/env bash
# `wrap --all-nodes` takes three nodes with a writer from the bare plugin to the shim, to a newer
# shim and back. OLD_CSI_SHIM names a released binary, to start from its shim instead.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

open_lab
start_nodes a b c
start_registry a b c

records() { cat "$(data sample data)/records"; }
has_more_than() { (($(records | wc -l) > $1)); }
writes() { within 30 "the writer writes" has_more_than "$(records | wc -l)"; }
identities() {
  for node in a b c; do
    on "$node" cat /run/docker.pid
    on "$node" docker plugin inspect -f '{{.ID}}' sample
  done
}

# everywhere CHECK: and each node has kept what is its own.
everywhere() {
  for node in a b c; do
    "$1" "$node" sample || fail "$1 on $node"
    prints "SAMPLE_NODE_ID=$node\"" on "$node" docker plugin inspect sample ||
      fail "$node has lost its setting"
    equals "$node" cat "$(plugin_home "$node" sample)/rootfs/var/own" || fail "$node has lost its data"
  done
  equals "$started_with" identities || fail "a dockerd was restarted, or a plugin created anew"
  equals "a:active b:active c:drain" availability || fail "the nodes are left as $(availability)"
  writes
}

# publish_again NODE VOLUME: as the agent does if the leader overwrites its record with an old copy,
# just as the agent reports the unmount. That race is too rare to wait for.
publish_again() {
  local id
  id=$(volume "$2" .ID)
  field() { printf %b%s "$1\\x$(printf %02x ${#2})" "$2"; }
  {
    field '\x0a' "$(volume "$2" .Info.VolumeID)"
    field '\x1a' "/data/staged/$id"
    field '\x22' "/data/published/$id"
    printf '\x2a\x06\x12\x00\x1a\x02\x08\x01' # A file system, for one writer.
  } >"$common/request"
  # The socket's whole path would be too long.
  printf %b "\\0\\0\\0\\0\\x$(printf %02x "$(stat -c %s "$common/request")")" | cat - "$common/request" |
    env -C "$LAB/nodes/$1"/run/docker/plugins/*/ curl -sS --noproxy '*' --unix-socket csi.sock -o /dev/null \
      --http2-prior-knowledge -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- \
      http://plugin/csi.v1.Node/NodePublishVolume
  prints "$id" mounts_on "$1" || fail "$2 is not published again"
}

if [[ ${OLD_CSI_SHIM:-} ]]; then
  cp "$OLD_CSI_SHIM" "$common/bin/csi-shim"
  each "a b c" install_plugin sample wrapped SAMPLE_MAKE_STAGING=1
  cp --remove-destination "$CSI_SHIM" "$common/bin/csi-shim"
else
  each "a b c" install_plugin sample bare
fi
for node in a b c; do
  mkdir -p "$(plugin_home $node sample)/rootfs/var"
  echo $node >"$(plugin_home $node sample)/rootfs/var/own"
done
form_swarm manager b
join c worker
create_volume data sample
create_volume stuck sample
create_volume shared sample --scope multi --sharing all
start_service once stuck true --constraint node.hostname==c
docker node update --availability pause a >/dev/null
# shellcheck disable=SC2016  # The container's shell expands these.
start_service writer data 'n=$(/busybox cat /data/records | /busybox wc -l)
  while :; do echo "$((n += 1))" >>/data/records; /busybox sleep 0.2; done' --constraint node.role==manager
within 30 "the writer runs on b" runs_on writer b
within 30 "a service runs on c" runs_on once c
docker service rm once >/dev/null
if [[ -z ${OLD_CSI_SHIM:-} ]]; then
  within 30 "the bare plugin has left a volume stuck" prints pending-controller-unpublish volume stuck .PublishStatus
  publish_again c stuck
fi
docker node update --availability active a >/dev/null
docker node update --availability drain c >/dev/null
started_with=$(identities)

says a "cannot push to $repository.*docker login" wrap sample --replace --all-nodes --registry $repository ||
  fail "a push without a login was not explained"
says c "on a manager" wrap sample --replace --all-nodes --registry $repository || fail "it ran on a worker"

say "to the shim, with a kill in the middle"
# shellcheck disable=SC2016  # The inner shell expands these.
with_login sh -c 'echo $$ >/run/wrap.pid; exec csi-shim wrap sample --replace --all-nodes --registry "$0"' \
  $repository >"$common/last-output" 2>&1 &
within 120 "it drains b" prints b:drain availability
# shellcheck disable=SC2016  # Likewise.
on a sh -c 'kill -9 "$(cat /run/wrap.pid)"'
wait $! || true
cat "$common/last-output"
docker service ls -q --filter label=csi-shim.role=rollout | xargs "$engines/lab" enter a docker service inspect \
  >"$common/jobs"
grep -q wrap-job "$common/jobs" || fail "no job was left to look at"
says a "has set node b to drain, and has not finished" doctor || fail "doctor does not name b"
roll_out sample --replace --registry $repository
shows "a: nothing to do"
everywhere has_this_shim
within 30 "the stuck volume is free" reads created stuck
start_service agent shared true --mode global
within 60 "a global service gets its volume" runs_on agent "a b"
serve named "$(named sample fresh)" "$sign"
within 60 "and a named volume works" prints . tasks named Running

say "to a newer shim, without naming the registry again"
make_newer_shim
ledger() { stat -c %i "$(plugin_home a sample)/propagated-mount/.csi-shim/ledger.db"; }
ledger_before=$(ledger)
roll_out sample --replace
everywhere has_this_shim
equals "$ledger_before" ledger || fail "the ledger was not kept"
runs_on agent "a b" || fail "the global service is not back"
has_run_again() { [[ $(tasks named Running) ]] && (($(wc -l <"$(data sample fresh)/log") > 1)); }
within 30 "the named volume has followed its task" has_run_again
prints "would stop working: the service named" roll_out sample --undo || fail "the shim can be taken from under a named volume"
docker service rm agent named >/dev/null
within 30 "its volume is free" reads created shared
roll_out sample --replace
not said drain || fail "it drained a node that had this shim"

say "and back"
roll_out sample --undo
everywhere has_no_shim
within 20 "nothing of the shim's is left" equals "" own_objects

secrets=(-e "$password" -e "$(printf operator:%s $password | base64)")
not grep -rqF "${secrets[@]}" "$common"/{jobs,last-output} "$LAB"/nodes/*/{dockerd.log,lib/plugins} ||
  fail "the password has got out"
records | awk '$1 != NR { exit 1 }' || fail "records were lost or written twice"
expect_no_calls sample .two_nodes "a volume was with two live nodes"
say "passed, with $(records | wc -l) records"

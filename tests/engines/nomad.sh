# shellcheck shell=bash
# A real Nomad cluster in the lab, with ACLs and mutual TLS, and the words that tests use about it.
# The first $servers nodes are servers, and every node is a client.
#
# NOMAD is the binary to test. Without it, NOMAD_VERSION (1.11.3) is fetched from conda-forge.
# shellcheck source=tests/engines/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

jobs=$engines/../../packaging/nomad
storage=$common/storage
token=
servers=1
declare -A csi_ids

find_nomad() {
  if [[ -z ${NOMAD:-} ]]; then
    local version=${NOMAD_VERSION:-1.11.3}
    NOMAD=$LAB_CACHE/nomad-$version/bin/nomad
    if [[ ! -x $NOMAD ]]; then
      command -v micromamba >/dev/null || skip "set NOMAD to a nomad binary, or install micromamba"
      micromamba create -q -y -p "$LAB_CACHE/nomad-$version" -c conda-forge "nomad=$version" >/dev/null
    fi
  fi
  ln "$NOMAD" "$common/bin/nomad" 2>/dev/null || cp "$NOMAD" "$common/bin/nomad"
  nomad_version=$("$NOMAD" version | sed -n '1s/^Nomad v\([0-9.]*\).*/\1/p')
}

# older_than VERSION
older_than() { [[ $(printf '%s\n' "$1" "$nomad_version" | sort -V | head -n 1) != "$1" ]]; }

make_certificates() (
  mkdir "$common/tls"
  cd "$common/tls"
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2) role
  openssl req -x509 "${key[@]}" -subj /CN=ca -keyout ca-key.pem -out ca.pem
  for role in server client cli; do
    openssl req -x509 "${key[@]}" -subj "/CN=$role.global.nomad" -CA ca.pem -CAkey ca-key.pem \
      -addext "subjectAltName=DNS:$role.global.nomad,IP:127.0.0.1" \
      -addext basicConstraints=CA:FALSE -keyout "$role-key.pem" -out "$role.pem"
  done
  mkdir shim
  cp ca.pem cli.pem cli-key.pem shim
) 2>/dev/null

# agent_config NODE CSI-ID. Nomad's own $heartbeat and $grace are both 10s.
agent_config() {
  local node=$1 address=192.0.2.${1#n} role=client server=false
  ((${node#n} > servers)) || role=server server=true
  local addresses
  addresses=$(seq -s ', ' -f '"192.0.2.%g"' "$servers")
  cat <<HCL
name                 = "$node"
data_dir             = "/srv/nomad"
disable_update_check = true
advertise {
  http = "$address"
  rpc  = "$address"
  serf = "$address"
}
acl { enabled = true }
tls {
  http                   = true
  rpc                    = true
  verify_server_hostname = true
  verify_https_client    = true
  ca_file                = "/common/tls/ca.pem"
  cert_file              = "/common/tls/$role.pem"
  key_file               = "/common/tls/$role-key.pem"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled           = $server
  bootstrap_expect  = $servers
  min_heartbeat_ttl = "${heartbeat:-2s}"
  heartbeat_grace   = "${grace:-8s}"
$( ((servers == 1)) || printf '%s\n' '  failover_heartbeat_ttl = "30s"' \
    "  server_join { retry_join = [$addresses] }")
}
# As the manual advises. Otherwise Nomad can remove the one live peer of its leader.
autopilot { min_quorum = $servers }
client {
  enabled                 = true
  servers                 = [$addresses]
  network_interface       = "eth0"
  cpu_total_compute       = 8000
  gc_disk_usage_threshold = 99
  meta {
    sample_node_id = "$2"
    zone           = "$([[ $node == n3 ]] && echo west || echo east)"
  }
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "docker,raw_exec"
  }
}
telemetry { collection_interval = "1m" }
plugin "raw_exec" {
  config { enabled = true }
}
plugin "docker" {
  config {
    allow_privileged       = true
    disable_log_collection = true
    volumes { enabled = true }
    gc { image = false }
  }
}
HCL
}

# start_agent NODE [CSI-ID]. Node nN has the address 192.0.2.N, and at first the CSI ID disk-nN.
start_agent() {
  local node=$1
  csi_ids[$node]=${2:-${csi_ids[$node]:-disk-$node}}
  agent_config "$node" "${csi_ids[$node]}" >"$LAB/nodes/$node/srv/nomad.hcl"
  # shellcheck disable=SC2016  # The inner shell expands these.
  setsid "$engines/lab" enter "$node" sh -c 'nomad agent -config /srv/nomad.hcl & echo $! >/run/nomad.pid; wait' \
    </dev/null >>"$LAB/nodes/$node/nomad.log" 2>&1 3>&- 9>&- &
  disown
}

# kill_agent NODE: its allocations go on running.
kill_agent() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  on "$1" sh -c 'pid=$(cat /run/nomad.pid); kill -9 "$pid"; while kill -0 "$pid" 2>/dev/null; do sleep 0.1; done'
}

restart_agent() {
  say "killing the agent on $1"
  kill_agent "$1"
  start_agent "$1"
  within 90 "the agent is back" as_operator "$1" nomad node status -self
}

# api METHOD PATH [BODY]
api() {
  nsenter "--net=/run/netns/$(lab netns n1)" curl -sS --fail-with-body --globoff --max-time 30 --noproxy '*' \
    --cacert "$common/tls/ca.pem" --cert "$common/tls/cli.pem" --key "$common/tls/cli-key.pem" \
    -H "X-Nomad-Token: $token" -X "$1" ${3:+--data-binary "$3"} "https://127.0.0.1:4646/v1/$2"
}

# put PATH [BODY]
put() {
  local answer
  answer=$(api PUT "$@") || fail "PUT $1: $answer"
}

# holds PATH JQ-CONDITION
holds() { api GET "$1" | jq -e "$2" >/dev/null; }

# as_operator NODE COMMAND...
as_operator() {
  on "$1" NOMAD_CLI_SHOW_HINTS=0 NOMAD_ADDR=https://127.0.0.1:4646 NOMAD_CACERT=/common/tls/ca.pem "NOMAD_TOKEN=$token" \
    NOMAD_CLIENT_CERT=/common/tls/cli.pem NOMAD_CLIENT_KEY=/common/tls/cli-key.pem "${@:2}"
}

nomad() { as_operator n1 nomad "$@"; }

# ignores_server NODE: whether the server's calls to that client hang, as those for a plugin would.
ignores_server() {
  local asker=n1 status=0
  [[ $1 != n1 ]] || asker=${nodes[-1]} # An agent would answer for its own client.
  as_operator "$asker" timeout 10 nomad operator api "/v1/client/stats?node_id=$(node_id "$1")" \
    </dev/null >/dev/null 2>&1 || status=$?
  ((status == 124))
}

evidence() {
  local node trace
  for node in $guests; do lab resume "$node"; done
  api GET 'allocations?namespace=*' | jq -r '.[] | [.ID[:8], .Name, .NodeName, .DesiredStatus,
    .ClientStatus, ([.TaskStates[]?.Events[]? | .DisplayMessage] | .[-2:] | join("; "))] | @tsv'
  api GET 'volumes?type=csi&namespace=*' | jq -r '.[] | [.ID, .ExternalID, .CurrentWriters] | @tsv'
  for node in "${nodes[@]}"; do
    echo "== $node"
    grep -hE 'ERROR|WARN' "$LAB/nodes/$node/nomad.log" | tail -n 5 | cut -c 1-300
    # An agent holds its log back until it has started.
    tail -n 2 "$LAB/nodes/$node/nomad.log" | cut -c 1-300
    # The trace has no line for a call that hangs before it is sent, in Nomad or in the shim.
    if ignores_server "$node"; then echo "the server's calls to this client hang"; fi
    on "$node" timeout 20 csi-shim status 2>&1 | cut -c 1-300
    if [[ " $guests " == *" $node "* ]]; then
      on "$node" timeout 20 csi-shim trace 2>&1 | tail -n "${TRACE_LINES:-15}" | cut -c 1-400
      continue
    fi
    for trace in "$LAB/nodes/$node"/srv/nomad/client/csi/*/*/.csi-shim/trace.jsonl; do
      tail -n "${TRACE_LINES:-15}" "$trace" | cut -c 1-400
    done
  done
} >&2

# start_cluster N
start_cluster() {
  open_lab
  find_nomad
  mapfile -t nodes < <(seq -f n%g "$1")
  mkdir "$storage" "$common/journal"
  make_certificates
  start_nodes "${nodes[@]}"
  local node
  for node in "${nodes[@]:0:servers}"; do start_agent "$node"; done
  for node in "${nodes[@]}"; do import_image "$node" busybox:1 busybox; done
  within 60 "Nomad $nomad_version has a leader" prints 4647 api GET status/leader
  token=$(api POST acl/bootstrap | jq -r .SecretID)
  within 30 "and a key" holds operator/keyring/keys 'length > 0'
  # A client that has tried to register before there was a key waits for up to 30 s.
  if grep -q "keyring has not been initialized" "$LAB/nodes/n1/nomad.log"; then restart_agent n1; fi
  for node in "${nodes[@]:servers}"; do start_agent "$node"; done
  within 60 "$1 clients are ready" holds nodes \
    "map(select(.Status == \"ready\" and .Drivers.docker.Healthy)) | length == $1"
  # A client that connects before it has begun to listen never hears the server, and logs nothing.
  for node in "${nodes[@]}"; do
    ignores_server "$node" || continue
    restart_agent "$node"
    within 60 "it hears the server now" not ignores_server "$node"
  done
}

# apply_policy observe|repair [JOB]
apply_policy() {
  local rules name=csi-shim-$1${2:+-$2}
  rules=$(<"$jobs/$1.policy.hcl")
  if older_than 1.6.0; then rules=${rules//, \"submit-job\"/}; fi
  put "acl/policy/$name" "$(jq -n --arg rules "$rules" --arg name "$name" \
    --arg job "${2:-}" '{Name: $name, Rules: $rules} +
      if $job == "" then {} else {JobACL: {Namespace: "default", JobID: $job}} end')"
}

# give_controllers "POLICY..." [SECRETS-FILE]: what sample-split.nomad.hcl renders into its files.
give_controllers() {
  local policy secret
  for policy in $1; do apply_policy "$policy"; done
  secret=$(api PUT acl/token "$(jq -n --arg names "$1" \
    '{Type: "client", Policies: ($names | split(" ") | map("csi-shim-" + .))}')" | jq -r .SecretID)
  put var/nomad/jobs/sample "$(jq -n --arg token "$secret" --arg secrets "${2:-# none}" \
    '{Items: {$token, $secrets}}')"
}

# submit_job FILE [OPTION...]
submit_job() {
  nomad job run -var shim=/common/bin/csi-shim -var storage=/common/storage "${@:2}" - <"$jobs/$1.nomad.hcl"
}
run_job() { submit_job "$1" -detach "${@:2}" >/dev/null; }

# Whether the job's latest version is all that runs, and the plugin is healthy on N nodes.
plugin_is_up() {
  local version
  version=$(api GET job/sample | jq .Version)
  holds job/sample/allocations "map(select(.ClientStatus | IN(\"pending\", \"running\"))) |
    all(.JobVersion == $version and (.TaskStates.plugin.Events | any(.Type == \"Plugin became healthy\")))" &&
    holds plugin/csi/sample ".NodesHealthy == $1 and .ControllersHealthy == $1"
}

# install_plugin split|monolith with|without [PREFIX]: the shim. PREFIX is the job's variable.
install_plugin() {
  local options=() up
  [[ $1 != split ]] || options+=(-var certificates=/common/tls/shim)
  [[ $2 == with && -z ${3:-} ]] || options+=(-var "prefix=[${3:-}]")
  run_job "sample-$1" "${options[@]}"
  up=$(api GET nodes | jq 'map(select(.Status == "ready" and .SchedulingEligibility == "eligible")) | length')
  within 90 "the plugin runs $2 the shim" plugin_is_up "$up"
}

# A volume or job is written NAME or NAME@NAMESPACE.
namespace_of() { if [[ $1 == *@* ]]; then echo "${1#*@}"; else echo default; fi; }
volume_path() { echo "volume/csi/${1%@*}${2:-}?namespace=$(namespace_of "$1")"; }

# create_volume VOLUME [JSON-FIELDS]
create_volume() {
  put "$(volume_path "$1" /create)" "$(jq -n --arg id "${1%@*}" --arg name "$1" --argjson more "${2:-null}" \
    --arg space "$(namespace_of "$1")" '{Volumes: [{ID: $id, Name: $name, Namespace: $space, PluginID: "sample",
      RequestedCapabilities: [{AccessMode: "single-node-writer", AttachmentMode: "file-system"}]} + $more]}')"
}

csi_id() { api GET "$(volume_path "$1")" | jq -r .ExternalID; }

# write JOB VOLUME [VARIABLE=VALUE...]
write() {
  local job
  job=$(api PUT jobs/parse "$(jq -n --rawfile hcl <(writer_with "volume=$2" "${@:3}") '{JobHCL: $hcl}')") ||
    fail "$job"
  put "jobs?namespace=$(namespace_of "$1")" "$(jq --arg id "${1%@*}" --arg space "$(namespace_of "$1")" \
    '{Job: (. + {ID: $id, Name: $id, Namespace: $space})}' <<<"$job")"
}

# Older versions' API takes no variables, so they become the defaults.
writer_with() {
  local setting value script=
  for setting; do
    value=${setting#*=}
    [[ $value =~ ^([0-9]+|true|false)$ ]] || value=\"$value\"
    script+="/^variable \"${setting%%=*}\"/s/{.*/{ default = $value }/;"
  done
  sed "$script" "$engines/nomad_writer.hcl"
}

stop() { api DELETE "job/${1%@*}?namespace=$(namespace_of "$1")" >/dev/null; }

# allocations JOB STATE [NODES]: how many there are.
allocations() {
  api GET "job/${1%@*}/allocations?namespace=$(namespace_of "$1")" |
    jq "map(select((.ClientStatus | test(\"$2\")) and (.NodeName | test(\"${3:-.}\")))) | length"
}
runs() { equals 1 allocations "$1" running "${2:-.}"; }
has_failed() { equals 1 allocations "$1" failed; }

is_claimed() { holds "$(volume_path "$1")" '.WriteAllocs | length > 0'; }
is_unclaimed() { holds "$(volume_path "$1")" '.WriteAllocs | length == 0'; }

# stored VOLUME JQ-CONDITION: about the plugin's own record of it.
stored() { jq -e "$2" "$storage/state/volumes/$(csi_id "$1").json" >/dev/null; }
is_attached_to() { stored "$1" ".attachments | keys == [\"disk-$2\"]"; }

is_free() {
  local volume
  for volume; do
    is_unclaimed "$volume" && stored "$volume" '[.attachments, .stages, .publishes] | all(length == 0)' ||
      return
  done
}

# Every record that JOB wrote is in VOLUME, numbered without a gap, and no two writers took turns.
has_all_records() {
  local records
  records=$storage/volumes/$(csi_id "$2")/records
  ! grep -qvxFf "$records" "$common/journal/${1%@*}@$(namespace_of "$1")" && [[ -s $records ]] &&
    awk '$1 != NR || ($2 != last && seen[$2]++) { exit 1 } { last = $2 }' "$records"
}

faults() { printf '%s\n' "$@" >"$storage/faults"; }

# calls JQ-CONDITION: how many such calls the plugin has answered.
calls() { jq -s "map(select($1)) | length" "$storage/calls.jsonl"; }

node_id() { api GET nodes | jq -r ".[] | select(.Name == \"$1\") | .ID"; }
node_is() { holds nodes "any(.Name == \"$1\" and .Status == \"$2\")"; }
purge() { put "node/$(node_id "$1")/purge"; }

# shim NODE controller|node|monolith COMMAND...
shim() { on "$1" csi-shim "${@:3}" --state-dir "/srv/nomad/client/csi/$2/sample/.csi-shim"; }

# traced PATTERN: whether any shim's trace has it.
traced() { grep -qE -- "$1" "$LAB"/nodes/*/srv/nomad/client/csi/*/*/.csi-shim/trace.jsonl; }

# kill_child NODE controller|node|monolith proxy|plugin: one of the two children of that task's supervisor.
kill_child() {
  local flag=--no-node pattern='^/csi-shim serve' parents supervisor child
  [[ $2 != node ]] || flag=--no-controller
  [[ $2 != monolith ]] || flag='--node-id=[^ ]*'
  [[ $3 == proxy ]] || pattern='^/csi-shim sample-plugin'
  local inside=(--ns "$(pgrep -P "$(<"$LAB/nodes/$1/pid")")" --nslist net)
  # A container may have a network of its own, but its parent has the node's.
  parents=$(pgrep "${inside[@]}" -d, containerd-shim) || return 0
  supervisor=$(pgrep --parent "$parents" --oldest --full "^/csi-shim serve .* $flag\$") || return 0
  child=$(pgrep --parent "$supervisor" --full "$pattern") || return 0
  say "killing the $3 of the $2 task on $1"
  kill -9 "$child" 2>/dev/null || true
}

acting_node() {
  local id
  id=$(api GET var/csi-shim/sample/acting | jq -er .Items.node_id) && api GET "node/$id" | jq -er .Name
}

# remedy_of NODE JQ-FILTER PATTERN: the command that starts so, from that text in the node's status.
remedy_of() {
  on "$1" csi-shim status --json | jq -r "$2" | grep -oE -- "$3[^;]*" | head -n 1 | grep .
}

# follow NODE JQ-FILTER PATTERN: runs that command there, as the operator would paste it.
follow() {
  local command
  command=$(remedy_of "$@") || fail "no remedy starts with $3"
  say "running: $command"
  quietly as_operator "$1" sh -c "$command"
}

# waits NODE JQ-CONDITION: whether that node's status has such a wait.
waits() { on "$1" csi-shim status --json | jq -e "any(.waits[]?; $2)" >/dev/null; }

force_drain() { put "node/$(node_id "$1")/drain" '{"DrainSpec": {"Deadline": -1}}'; }
make_eligible() { put "node/$(node_id "$1")/eligibility" '{"Eligibility": "eligible"}'; }

# is_mounted_on NODE: whether any of the plugin's volumes is.
is_mounted_on() { on "$1" grep -qE '/csi/[a-z]+/sample/(staging|per-alloc)/' /proc/mounts; }

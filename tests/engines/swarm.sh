# shellcheck shell=bash
# A real swarm with the sample plugin, wrapped or bare. Docker commands go to $manager.
# shellcheck source=tests/engines/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

manager=a
# Swarm tries to pull even an image that it has, and this name keeps it on the node.
shell=localhost:0/shell
docker() { on "$manager" docker "$@"; }

# each "NODE..." FUNCTION ARGUMENT...: runs FUNCTION NODE ARGUMENT... for all the nodes at once.
each() {
  local node pid pids=()
  for node in $1; do
    "$2" "$node" "${@:3}" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

# install_plugin NODE NAME wrapped|bare [SETTING=VALUE...]. Its storage is $common/NAME.
install_plugin() {
  local node=$1 name=$2 settings=("${@:4}")
  mkdir -p "$common/$name"
  if ! on "$node" docker image inspect sample >/dev/null 2>&1; then
    import_image "$node" sample csi-shim
    import_image "$node" "$shell" busybox 'ENTRYPOINT ["/busybox", "sh", "-c"]'
  fi
  quietly on "$node" csi-shim wrap sample --name "$name" --mount /common:/common \
    --setting "SAMPLE_ROOT=/common/$name" -- sample-plugin
  if [[ $3 == bare ]]; then
    quietly on "$node" csi-shim wrap "$name" --undo
    settings+=(SAMPLE_MAKE_STAGING=1)
  fi
  on "$node" docker plugin set "$name" "SAMPLE_NODE_ID=$node" "${settings[@]}"
  on "$node" docker plugin enable "$name" >/dev/null
}

# join NODE worker|manager
join() {
  on "$1" docker swarm join --token "$(docker swarm join-token -q "$2")" 192.0.2.1:2377 >/dev/null
}

# form_swarm worker|manager NODE...: node a, and the others in that role. Docker's own $heartbeat is 5s.
form_swarm() {
  local node
  docker swarm init --advertise-addr 192.0.2.1 --dispatcher-heartbeat "${heartbeat:-2s}" >/dev/null
  for node in "${@:2}"; do join "$node" "$1"; done
}

# node_is NODE ready|down
node_is() { prints "^$1 ${2^}" docker node ls --format '{{.Hostname}} {{.Status}}'; }

# create_volume NAME PLUGIN [OPTION...]
create_volume() {
  docker volume create --driver "$2:latest" --type mount "${@:3}" "$1" >/dev/null
  within 20 "$1 is created" reads created "$1" >/dev/null
}

volume() { docker volume inspect "$1" | jq -rc ".[0].ClusterVolume | $2"; }
reads() { prints "^$2 .* (active|pause|drain) +$1" docker volume ls --cluster; }

# data PLUGIN VOLUME: its folder. attached PLUGIN VOLUME: the nodes that the storage has it on.
data() { echo "$common/$1/volumes/$(volume "$2" .Info.VolumeID)"; }
attached() {
  jq -r '.attachments // {} | keys | join(" ")' \
    "$common/$1/state/volumes/$(volume "$2" .Info.VolumeID).json"
}

# start_service NAME SOURCE[,OPTION] SCRIPT [OPTION...]: runs SCRIPT with the volume at /data, then idles.
start_service() {
  docker service create --detach --no-resolve-image --name "$1" --stop-grace-period 1s \
    --restart-delay 1s --hostname '{{.Node.Hostname}}' --mount "type=cluster,dst=/data,src=$2" \
    "${@:4}" "$shell" "trap exit TERM; $3; /busybox sleep 86400 & wait" >/dev/null
}

# tasks SERVICE STATE: the nodes that have such a task, sorted.
tasks() {
  docker service ps "$1" --format '{{.Node}} {{.CurrentState}}' |
    awk -v state="$2" '$2 == state { print $1 }' | sort | paste -sd ' '
}
runs_on() { equals "$2" tasks "$1" Running; }

own_objects() {
  local kind
  for kind in service config; do docker "$kind" ls -q --filter label=csi-shim.role || return; done
  docker volume ls --cluster | sed -n '/^csi-shim-/p'
}

state_dir() {
  echo "/var/lib/docker/plugins/$(on "$1" docker plugin inspect -f '{{.Id}}' "$2")/propagated-mount/.csi-shim"
}
trace_of() { cat "$LAB/nodes/$1/lib$(state_dir "$1" "$2" | sed 's|^/var/lib/docker||')"/trace*; }
# traced NODE PLUGIN PATTERN
traced() { prints "$3" trace_of "$1" "$2"; }

# calls PLUGIN JQ-FILTER: the plugin's own log of calls.
calls() { jq -rc "$2" "$common/$1/calls.jsonl"; }

# expect_no_calls PLUGIN JQ-CONDITION WHAT
expect_no_calls() {
  local found
  found=$(calls "$1" "select($2)") || fail "the calls of $1 cannot be read"
  [[ -z $found ]] || fail "$3: $found"
}

mounts_on() { on "$1" cat /proc/self/mountinfo | sed -nE '/propagated-mount\/\.?[a-z0-9]{25}/p'; }

# hold_starts NODE: while $common/hold-starts exists, a container that starts there gets its mounts,
# makes $common/start-held and waits.
hold_starts() {
  local runc
  runc=$(on "$1" realpath "$(on "$1" sh -c 'command -v runc')")
  on "$1" cp "$runc" /common/bin/real-runc
  cat >"$common/bin/held-runc" <<'END'
#!/bin/sh
case " $* " in
  *" start "*) while [ -e /common/hold-starts ]; do touch /common/start-held && sleep 0.1; done ;;
esac
exec /common/bin/real-runc "$@"
END
  chmod +x "$common/bin/held-runc"
  touch "$common/hold-starts"
  on "$1" mount --bind /common/bin/held-runc "$runc"
}

# kill_child NODE proxy|plugin [PLUGIN]: one of the two children of the plugin's supervisor. It gets
# $signal, if that is set.
kill_child() {
  local pattern='^/.csi-shim/csi-shim serve' supervisor child
  local inside=(--ns "$(pgrep -P "$(<"$LAB/nodes/$1/pid")")" --nslist net)
  supervisor=$(pgrep "${inside[@]}" --oldest --full "$pattern") || return 0
  for child in ${3:+$(pgrep "${inside[@]}" --full "$pattern" | tac)}; do
    ! grep -qzx "SAMPLE_ROOT=/common/$3" "/proc/$child/environ" || supervisor=$child
  done
  [[ $2 == proxy ]] || pattern='^/csi-shim sample-plugin'
  child=$(pgrep --parent "$supervisor" --full "$pattern") || return 0
  say "sending ${signal:-KILL} to the $2 on $1"
  kill "-${signal:-KILL}" "$child" 2>/dev/null || true
}

restart_dockerd() {
  local old
  old=$(on "$1" cat /run/docker.pid)
  on "$1" sh -c "kill ${2:--TERM} $old"
  within 60 "dockerd on $1 has ended" not on "$1" test -d "/proc/$old" >/dev/null
  within 60 "dockerd on $1 is back" on "$1" docker version
}

evidence() {
  grep -hE 'level=(error|fatal)' "$LAB"/nodes/*/dockerd.log | grep -vE 'kernel parameter|vlan' | tail -n 5
  local file
  docker node ls
  docker volume ls --cluster
  docker config ls
  docker service ls -q | xargs -r "$engines/lab" enter "$manager" docker service ps --no-trunc \
    --format '{{.Name}} {{.Node}} {{.DesiredState}} {{.CurrentState}} {{.Error}}'
  for file in "$LAB"/nodes/*/lib/plugins/*/propagated-mount/.csi-shim/trace*; do
    echo "== ${file#"$LAB"/nodes/}" | cut -c1-28
    jq -r 'select(.event != "call") | [.time[11:23], .event, .method, .volume_id, .node_id, .code,
      .reason, .error] | map(select(.)) | join(" ")' "$file" | tail -n "${EVIDENCE_LINES:-20}"
  done
}

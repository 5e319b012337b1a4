# shellcheck shell=bash
# For the tests of named volumes, which Docker asks the shim for as a volume driver.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "${BASH_SOURCE[0]}")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

# Docker fills an empty volume from an image that has the folder, and mounts it once more for that.
seeded=localhost:0/seeded
import_seeded() {
  mkdir -p "$common/seeded/data/inner"
  echo seed >"$common/seeded/data/inner/seed"
  chown 70:70 "$common/seeded/data"
  tar -c -C "$common/bin" busybox -C "$common/seeded" data |
    on "$1" docker import --change 'ENTRYPOINT ["/busybox", "sh", "-c"]' - "$seeded" >/dev/null
}

# named PLUGIN NAME [OPTION...]: the value of --mount. OPTION is one of its own, or volume-opt=KEY=VALUE.
named() {
  local IFS=,
  echo "type=volume,dst=/data,volume-driver=$1,src=${*:2}"
}

# serve NAME MOUNT SCRIPT [OPTION...]: a service that runs SCRIPT, and then idles.
serve() {
  docker service create --detach --no-resolve-image --name "$1" --stop-grace-period 1s \
    --restart-delay 1s --hostname '{{.Node.Hostname}}' --mount "$2" "${@:4}" \
    "${image:-$shell}" "trap exit TERM; $3; /busybox sleep 86400 & wait" >/dev/null
}
update() { quietly docker service update --detach --no-resolve-image "$@"; }
errors_of() { docker service ps --no-trunc --format '{{.Error}}' "$1"; }

# run NODE ARGUMENT... SCRIPT
run() { on "$1" docker run --rm --network none "${@:2:$#-2}" "${image:-$shell}" "${*: -1}"; }

# shellcheck disable=SC2016,SC2034  # The task's shell expands it, and the tests use it.
sign='echo $HOSTNAME >>/data/log'
# log_of PLUGIN VOLUME
log_of() { paste -sd ' ' "$(data "$@")/log"; }

# volume NAME JQ-FILTER. By its name, a manager that has the named volume would inspect that one.
volume() {
  local id
  id=$(on "$manager" csi-shim status --local --json 2>/dev/null |
    jq -er --arg name "$1" '.volumes[] | select(.name == $name).engine_id') || id=$1
  docker volume inspect "$id" | jq -rc ".[0].ClusterVolume | $2"
}

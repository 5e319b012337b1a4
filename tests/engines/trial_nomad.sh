# shellcheck shell=bash disable=SC2154,SC2034  # It shares its variables with trial.sh.
# The trial under Nomad. The server n1 runs no task, and the database starts on the guest n2.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "${BASH_SOURCE[0]}")/nomad.sh"

guests="n2 n3" here=n2 there=n3
lacks='does not support (creating )?snapshot|does not support.*clon|expand is not implemented'

start_engine() {
  start_cluster 3
  start_storage
  quietly nomad node eligibility -disable "$(node_id n1)"
  furnish n2 &
  furnish n3
  wait $!
  apply_policy observe trial
  apply_policy repair trial
  quietly nomad job run -detach - <"$plugin_job"
  within 240 "the plugin runs" holds plugin/csi/trial '.NodesHealthy == 2 and .ControllersHealthy == 2'
  # Neither Docker nor Nomad syncs all of its files, which a machine that has run for a minute would have.
  on n2 sync
  on n3 sync
}

# Nomad tries for ever to kill a container that a power cut has left as "created", and keeps its claim.
# The remedy that `csi-shim status` gives is to remove it.
boot() {
  lab up "$1"
  on "$1" sh -c 'docker ps -q --filter name=^postgres- --filter status=created | xargs -r docker rm'
  start_agent "$1"
}

# block NAME KEY=VALUE...
block() {
  local pair
  local -A values=()
  for pair in "${@:2}"; do values[${pair%%=*}]=${pair#*=}; done
  echo "$1 {"
  for pair in "${!values[@]}"; do echo "  \"$pair\" = \"${values[$pair]}\""; done
  echo "}"
}

# make_volume NAME MIB [LINE [OPTION...]]. For a volume that exists, this is a resize.
make_volume() {
  nomad volume create - <<HCL
id           = "$1"
name         = "$1"
type         = "csi"
plugin_id    = "trial"
capacity_min = "${2}MiB"
${3:-}
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
# Without this block, Nomad takes a resize for a change of the mount options, and refuses it.
mount_options { mount_flags = [] }
$(block parameters "${options[@]}" "${@:4}")
$(block secrets "${secrets[@]}")
HCL
}

create_data() { make_volume "$1" "$size"; }
resize_volume() { make_volume "$@"; }

# csi-driver-nfs keeps snapshots and volumes in one folder, by their names.
take_snapshot() {
  local request
  request=$(jq -n --arg volume "$1" '{Snapshots: [{SourceVolumeID: $volume, PluginID: "trial", Name: ($volume + "-snapshot")}]}')
  api PUT volumes/snapshot "$request" >"$common/snapshot" || {
    cat "$common/snapshot"
    return 1
  }
  jq -er '.Snapshots[0] | select(.IsReady) | .ID' "$common/snapshot"
}

# create_copy snapshot|volume SOURCE NAME
create_copy() {
  local line
  if [[ $1 == snapshot ]]; then
    line="snapshot_id = $(jq '.Snapshots[0].ID' "$common/snapshot")"
  else
    line="clone_id = \"$(csi_id "$2")\""
  fi
  make_volume "$3" "${grown_size:-$size}" "$line" "${copy_options[@]}"
}

remove_volume() {
  within 120 "$1 is free" is_unclaimed "$1"
  within 120 "and is deleted" nomad volume delete "${secrets[@]/#/-secret=}" "$1"
}

# run_database VOLUME: on $here, or where the pattern $places allows. Nomad places no second writer
# until the first has given up its claim.
run_database() {
  quietly nomad job run -detach - <<HCL
job "db" {
  datacenters = ["dc1"]
  constraint {
    attribute = "\${node.unique.name}"
    operator  = "regexp"
    value     = "${places:-$here}"
  }
  update { max_parallel = 0 }
  group "db" {
    reschedule {
      delay          = "5s"
      delay_function = "constant"
      unlimited      = true
    }
    volume "data" {
      type            = "csi"
      source          = "$1"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "postgres" {
      driver       = "docker"
      kill_signal  = "SIGINT"
      kill_timeout = "30s"
      config {
        image        = "$postgres_image"
        entrypoint   = ["sh", "/common/postgres"]
        network_mode = "host"
        volumes      = ["/common:/common:ro"]
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
      resources { memory = 512 }
    }
  }
}
HCL
}

stop_database() {
  stop db
  within 120 "the database has stopped" is_unclaimed data
}

# is_running VOLUME: whether the database's one allocation is of the latest job, which has that volume.
is_running() {
  local version
  version=$(api GET job/db | jq -e "select(.TaskGroups[0].Volumes.data.Source == \"$1\") | .Version") &&
    holds job/db/allocations "map(select(.ClientStatus == \"running\") | [.NodeName, .JobVersion]) ==
      [[\"$here\", $version]]"
}

verify_plugin() {
  local secret
  for secret in "${secrets[@]}"; do echo "secrets.\"${secret%%=*}\" = \"${secret#*=}\""; done >"$common/secrets.toml"
  as_operator n1 csi-shim verify trial --engine nomad --size "${size}M" --timeout 15m \
    --secrets-file /common/secrets.toml "${options[@]/#/--opt=}"
}

#!/usr/bin/env bash
# Nodes lose their power or restart cleanly. Each time, every service runs on its data again within
# 30 s of the node being ready, and no command is typed.
#
# ROLES gives the roles of the nodes b and c; a is a manager. REBOOTS lists what happens, each as
# NODE:HOW:SECONDS. NODE may be "leader", HOW is "down" or "halt", and the node stays off for SECONDS.
# With three managers and a minute off, for example:
#
#   ROLES="manager manager" REBOOTS="leader:down:60 leader:halt:1 b:down:1" swarm_reboot_test.sh
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

read -ra roles <<<"${ROLES:-worker}"
read -ra reboots <<<"${REBOOTS:-a:down:1 b:down:1 a:halt:1}"
nodes=(a b c)
nodes=("${nodes[@]:0:${#roles[@]}+1}")

# A task that finds its volume's mark notes its node's boot there. One that does not has got another
# folder than its volume, and says so.
# shellcheck disable=SC2016  # The task's shell expands these.
script='if [ -e /data/mark ]; then /busybox cat /proc/sys/kernel/random/boot_id >>/data/$SERVICE.$HOSTNAME
  else echo $SERVICE.$HOSTNAME >>/common/without-data; fi'
declare -A folder places

marked_volume() {
  create_volume "$1" wrapped "${@:2}"
  folder[$1]=$(data wrapped "$1")
  touch "${folder[$1]}/mark"
}

# serve NAME VOLUME TASKS [OPTION...]. It has Docker's usual restart delay.
serve() {
  places[$1]="$2 $3"
  start_service "$1" "$2" "$script" --env "SERVICE=$1" --restart-delay 5s \
    --mount type=bind,src=/common,dst=/common "${@:4}"
}

all_run_on_their_data() {
  local service volume count node running
  running=$(docker service ps "${!places[@]}" --filter desired-state=running \
    --format '{{.Name}} {{.Node}} {{.CurrentState}}') || return
  for service in "${!places[@]}"; do
    read -r volume count <<<"${places[$service]}"
    while read -r node; do
      grep -qxFf "$LAB/nodes/$node/run/boot_id" "${folder[$volume]}/$service.$node" || return
      count=$((count - 1))
    done < <(awk -v name="$service." 'index($1, name) == 1 && $3 == "Running" { print $2 }' <<<"$running")
    ((count == 0)) || return
  done
}

is_ready() { prints "^$1 Ready" docker node ls --format '{{.Hostname}} {{.Status}}'; }
leader() { docker node ls --format '{{.Hostname}} {{.ManagerStatus}}' | awk '$2 == "Leader" { print $1 }'; }

open_lab
start_nodes "${nodes[@]}"
each "${nodes[*]}" install_plugin wrapped wrapped
form_swarm worker
for n in "${!roles[@]}"; do join "${nodes[n + 1]}" "${roles[n]}"; done

marked_volume shared --scope multi --sharing all
marked_volume roaming --scope single --sharing none
serve agent shared "${#nodes[@]}" --mode global
serve roaming roaming 1
for node in a b; do
  marked_volume "db-$node" --scope single --sharing none
  marked_volume "own-$node" --scope single --sharing none
  serve "db-$node" "db-$node" 1 --constraint "node.hostname==$node"
  serve "own-$node" "own-$node" 1 --constraint "node.hostname==$node" --mode global
  serve "web-$node" shared 1 --constraint "node.hostname==$node"
done
within 30 "the services run" all_run_on_their_data

for reboot in "${reboots[@]}"; do
  IFS=: read -r node how seconds <<<"$reboot"
  [[ $node != leader ]] || node=$(leader)
  say "lab $how $node, for $seconds s"
  lab "$how" "$node"
  sleep "$seconds"
  lab up "$node"
  within 60 "$node is ready" is_ready "$node"
  within 30 "every service runs on its data" all_run_on_their_data
  [[ ! -e $common/without-data ]] || fail "started without their data: $(<"$common/without-data")"
done

docker service rm "${!places[@]}" >/dev/null
for volume in "${!folder[@]}"; do
  within 30 "$volume reads \"created\"" reads created "$volume"
  equals active volume "$volume" .Spec.Availability || fail "$volume is not active"
  within 10 "and is detached" equals "" attached wrapped "$volume"
done
within 15 "nothing of the shim's is left" equals "" own_objects
expect_no_calls wrapped .two_nodes "a volume was with two nodes"

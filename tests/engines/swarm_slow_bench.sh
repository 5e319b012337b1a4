#!/usr/bin/env bash
# Rows of the benchmark's table: a plugin with slow calls on a real swarm, with the shim and bare.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

faults() { printf '%s\n' "$@" >"$common/sample/faults"; }
# running N [NODE]
running() {
  # shellcheck disable=SC2046  # Each ID is a word.
  equals "$1" grep -c "^${2:-.} Running" <(docker service ps --format '{{.Node}} {{.CurrentState}}' $(docker service ls -q))
}

for kind in wrapped bare; do
  open_lab
  start_nodes a b c
  # Bare, a strict plugin would never let a volume go.
  each "a b c" install_plugin sample "$kind" SAMPLE_LAX=1
  form_swarm worker b c
  for n in {0..13}; do create_volume "v$n" sample; done

  faults 'ControllerPublishVolume delay=4s'
  nodes=(a b c)
  for n in {0..11}; do start_service "s$n" "v$n" true --constraint "node.hostname==${nodes[n % 3]}"; done
  within 240 "twelve services run" running 12
  took[$kind attach]=$(attach_span "$common/sample/calls.jsonl")

  faults 'ControllerPublishVolume node=b hang' 'ControllerPublishVolume node=c delay=4s'
  start_service hangs v12 true --constraint node.hostname==b
  within 30 "an attach hangs" grep -q "\"$(volume v12 .Info.VolumeID)\"" "$common/sample/started.jsonl"
  start=$(now_ms)
  start_service passes v13 true --constraint node.hostname==c
  timed hang "another service runs" runs_on passes c

  faults
  docker service ls -q | xargs "$engines/lab" enter a docker service rm >/dev/null
  for n in {0..11}; do within 60 "v$n is free" reads created "v$n" >/dev/null; done
  for node in a b; do docker node update --availability pause $node >/dev/null; done
  for n in {0..11}; do start_service "s$n" "v$n" true; done
  within 120 "twelve services run on c" running 12 c
  for node in a b; do docker node update --availability active $node >/dev/null; done
  faults 'ControllerPublishVolume delay=4s' 'ControllerUnpublishVolume delay=4s'
  start=$(now_ms)
  docker node update --availability drain c >/dev/null
  timed drain "they run elsewhere" running 12 '[ab]'
done

attach_row "Swarm: 12 attaches of 4 s for 3 nodes, first attach to last mount" 1.25
row "Swarm: a 4 s attach while another volume's attach hangs, until its task runs" \
  "$(seconds "${took[wrapped hang]}"); bare $(seconds "${took[bare hang]}")" "at most 8 s" "${took[wrapped hang]}" 8000
row "Swarm: draining a node with 12 volumes, where a detach and an attach take 4 s each" \
  "$(seconds "${took[wrapped drain]}"); bare $(seconds "${took[bare drain]}")" "none; the limit is 52 s"

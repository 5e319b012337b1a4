#!/usr/bin/env bash
# Rows of the benchmark's table: twelve slow attaches and detaches on real Nomad, with the shim and bare.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

declare -A word=([wrapped]=with [bare]=without)
for kind in wrapped bare; do
  token=
  start_cluster 3
  give_controllers "observe repair"
  install_plugin split "${word[$kind]}"
  for node in "${nodes[@]}"; do
    for n in 0 1 2 3; do create_volume "${node}[$n]"; done
  done
  faults 'ControllerPublishVolume delay=4s'
  for node in "${nodes[@]}"; do write "$node" "$node" count=4 "nodes=$node"; done
  for node in "${nodes[@]}"; do within 240 "the job on $node runs" equals 4 allocations "$node" running; done
  took[$kind attach]=$(attach_span "$storage/calls.jsonl")

  faults 'ControllerUnpublishVolume delay=4s'
  start=$(now_ms)
  for node in "${nodes[@]}"; do stop "$node"; done
  timed detach "no volume has a claim" holds 'volumes?type=csi' 'all(.CurrentWriters == 0)'
done
attach_row "Nomad $nomad_version: the same, as three jobs of four allocations" 1.5
row "Nomad $nomad_version: 12 detaches of 4 s for 3 nodes, from the jobs' stop to the last claim's end" \
  "$(seconds "${took[wrapped detach]}"); bare $(seconds "${took[bare detach]}")" "none"

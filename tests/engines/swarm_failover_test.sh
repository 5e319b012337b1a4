#!/usr/bin/env bash
# One of three managers is lost, and its volumes move on each kind of proof.
# shellcheck source=tests/engines/failover_swarm.sh
source "$(dirname "$0")/failover_swarm.sh"

desk=b
start_engine 3
tell_of_three_proofs c

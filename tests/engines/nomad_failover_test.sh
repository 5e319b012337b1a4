#!/usr/bin/env bash
# A client is lost, and its volumes move on each kind of proof.
# shellcheck source=tests/engines/failover_nomad.sh
source "$(dirname "$0")/failover_nomad.sh"

grace=5s desk=n2
start_engine 3
tell_of_three_proofs n3

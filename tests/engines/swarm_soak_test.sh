#!/usr/bin/env bash
# A few events of the soak. `packaging/dev soak` runs a long one.
export SOAK_EVENTS=${SOAK_EVENTS:-failover prune replace backup} SOAK_SECONDS=${SOAK_SECONDS:-1}
exec bash "$(dirname "$0")/swarm_soak.sh"

#!/usr/bin/env bash
# One round of the soak. `packaging/dev soak` runs a long one.
SEED=${SEED:-1} SOAK_SECONDS=${SOAK_SECONDS:-5} exec bash "$(dirname "$0")/swarm_soak.sh"

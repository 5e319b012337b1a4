#!/usr/bin/env bash
SEED=${SEED:-1} SOAK_SECONDS=${SOAK_SECONDS:-25} exec bash "$(dirname "$0")/swarm_soak.sh"

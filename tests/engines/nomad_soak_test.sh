#!/usr/bin/env bash
# A short soak. `packaging/dev soak` runs a long one.
SEED=${SEED:-1} SOAK_SECONDS=${SOAK_SECONDS:-15} exec "$(dirname "$0")/nomad_soak.sh"

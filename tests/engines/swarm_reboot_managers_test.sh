#!/usr/bin/env bash
ROLES="manager manager" REBOOTS=${REBOOTS:-leader:down:1 leader:halt:1} exec bash "$(dirname "$0")/swarm_reboot_test.sh"

#!/usr/bin/env bash
# The trial under Nomad, on the sample plugin's ext4 disks.
# shellcheck source=tests/engines/sample_disks.sh
source "$(dirname "$0")/sample_disks.sh"

sample_trial --nomad "$engines/trial_sample.nomad.hcl"

#!/usr/bin/env bash
# The trial's other faults, first on the worker and then on the manager.
# shellcheck source=tests/engines/sample_disks.sh
source "$(dirname "$0")/sample_disks.sh"

sample_trial --steps "cut pause reboot move pause reboot verify"
expect_no_calls disks .violation "a call was out of order"

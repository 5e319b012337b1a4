#!/usr/bin/env bash
# The trial must fail on a plugin that formats a volume again, although the database starts on it.
# shellcheck source=tests/engines/sample_disks.sh
source "$(dirname "$0")/sample_disks.sh"

set +e
output=$(
  set -e
  SERVER_FLAGS=--reformat sample_trial --steps move 2>&1
)
status=$?
set -e
((status != 77)) || skip "$output"
((status != 0)) || fail "the trial has passed"
grep 'FAILED: all [0-9]* acknowledged rows are missing after a move' <<<"$output" ||
  fail "it has failed for another reason: $output"
say "the trial fails, as it should"

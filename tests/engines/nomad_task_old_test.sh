#!/usr/bin/env bash
NOMAD_VERSION=1.5.6 exec bash "$(dirname "$0")/nomad_task_test.sh"

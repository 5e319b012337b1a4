#!/usr/bin/env bash
NOMAD_VERSION=1.5.6 exec bash "$(dirname "$0")/nomad_attach_test.sh"

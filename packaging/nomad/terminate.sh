#!/bin/sh
# Run on a Nomad client that is about to be terminated, as from an autoscaling group's lifecycle
# hook. It moves the allocations away while the plugins still run, and succeeds once no volume is
# mounted here or attached to this node. Complete the lifecycle action after it.
#
#   terminate.sh [DEADLINE]    how long allocations get to move, such as 90s; 5m if not given
#
# It ends at most two minutes after the deadline.
#
# The nomad command needs its usual variables, and a token with node:write and agent:read.
set -eu

deadline=${1:-5m}
node=$(nomad node status -self -t '{{.ID}}')

# Nomad's command goes on watching past the deadline if an allocation does not stop.
timeout "$deadline" nomad node drain -enable -yes -ignore-system -deadline "$deadline" \
  -m "terminating" "$node" || [ $? = 124 ]
csi-shim wait --node "$node" --timeout 2m

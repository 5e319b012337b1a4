#!/usr/bin/env bash
# A plugin whose tasks have no container.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

start_cluster 2
apply_policy observe sample
apply_policy repair sample
run_job sample-host -var data_dir=/srv/nomad
within 60 "the plugin runs" plugin_is_up 2
create_volume data
write db data nodes=n2 linger=2
within 30 "a job runs" runs db n2
within 10 "it writes to its volume" has_all_records db data
within 15 "status finds the shims, and names the user" prints 'data .* published +n2 +allocation db' on n2 csi-shim status
within 15 "doctor is content" prints 'Problems: 0\. Warnings: 0' on n2 csi-shim doctor
roles() { on n2 csi-shim status --json | jq -c '[.shims[] | .node_only // false] | sort'; }
equals '[false,true]' roles || fail "the shims do not know their roles: $(roles)"

write db data nodes=. linger=2
force_drain n2
within 40 "in a forced drain, the shim unmounts" not is_mounted_on n2
within 40 "the job runs on the other node" runs db n1
within 10 "with its data" has_all_records db data

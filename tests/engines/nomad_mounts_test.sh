#!/usr/bin/env bash
# A FUSE mount whose process has ended is reported, and the remedy gives its user a new one.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

start_cluster 1
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with '"/csi-shim", "serve", "--mount-check-interval=1s", "--"'
create_volume data
write db data
within 30 "a job runs" runs db

published=$(on n1 grep -om 1 '/srv/nomad/client/csi/[^ ]*/per-alloc/[^ ]*' /proc/mounts)
serve_no_fuse n1 "$published"
end_fuse n1
sick='data is sick on n1, where it is used by allocation db.*Transport endpoint is not connected'
within 15 "status names the dead mount and its user" says n1 "$sick" status
says n1 "problem +the volume $sick" doctor || fail "doctor does not"

follow n1 '.volumes[].sick_mounts[]?.remedy' 'nomad alloc stop'
has_second_writer() { [[ $(cut -d ' ' -f 2 "$storage/volumes/$(csi_id data)/records" | uniq | wc -l) == 2 ]]; }
within 60 "a new allocation writes to the volume" has_second_writer
within 5 "with all its records" has_all_records db data
within 5 "and the report has ended" not says n1 "is sick" status

#!/usr/bin/env bash
# The shim as a task: its rights, its secrets, its place beside a plugin, updates, drains and
# staging paths.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

says() { prints "$1" shim n1 monolith status; }
both_run() { runs one && runs two@team; }

# The plugin refuses any call without this secret.
secret='{"Secrets": {"key": "sesame"}}'
strict='"/busybox", "env", "SAMPLE_SECRET=key=sesame"'

start_cluster 2
older_than 1.5.0 && skip "Nomad has a task API from 1.5"
put namespace/team '{"Name": "team"}'
nomad job validate -var image=ebs-driver:1 - <"$jobs/aws-ebs.nomad.hcl" >/dev/null || fail "the EBS job is not valid"
put "node/$(node_id n2)/eligibility" '{"Eligibility": "ineligible"}'
quietly "$engines/../../packaging/package" "$(dirname "$CSI_SHIM")" "$common/dist"
on n1 busybox httpd -p 127.0.0.1:8080 -h /common/dist 9>&-
tarball=(-var "tarball=http://127.0.0.1:8080/$(basename "$common"/dist/*.tar.gz)")
run_job sample-beside "${tarball[@]}"
within 30 "a controller is placed" equals 1 allocations beside . n1
put "node/$(node_id n2)/eligibility" '{"Eligibility": "eligible"}'
install_plugin monolith without "$strict"
for volume in data data@team roaming; do create_volume "$volume" "$secret"; done

say "Without the shim"
write one data nodes=n1
within 30 "a job runs" runs one
if older_than 1.8.0; then
  write bare@team data nodes=n1
  within 30 "a volume with the same ID in another namespace is not staged, and fails" has_failed bare@team
  stop bare@team
fi
stop one
within 30 "the jobs have stopped" holds 'allocations?namespace=*' 'all(.TaskGroup != "app" or .ClientStatus != "running")'
within 30 "Nomad's detach lacks the secret" not equals 0 calls '.code == "UNAUTHENTICATED"'

say "With the shim"
echo 'secrets = { key = "sesame" }' >"$storage/secrets.toml"
install_plugin monolith with "$strict"', "/csi-shim", "serve", "--secrets-file=/storage/secrets.toml", "--"'
refused=$(calls '.code == "UNAUTHENTICATED"')
within 15 "without rights, status names what is missing" says "cannot take leases.*csi-shim/"
write free roaming nodes=n2 linger=2
within 30 "a mount that the shim cannot check is held" traced "waits for Nomad's API"
apply_policy observe sample
within 60 "and goes on once the shim may look" runs free
only_repairs() { says "cannot register volumes" && ! says "cannot (watch|take|keep)"; }
within 45 "with one policy, only repairs are missing" only_repairs
apply_policy repair sample
within 45 "with both, nothing is" not says cannot

write one data nodes=n1 linger=4
write two@team data nodes=n1
within 45 "two volumes with one ID run side by side" both_run
within 10 "each has its own data" has_all_records two@team data@team
if older_than 1.8.0; then within 5 "and its own staging path" traced staged-apart; fi

cp "$jobs/terminate.sh" "$common/bin"
as_operator n2 terminate.sh 1m >/dev/null || fail "the termination hook failed"
stored roaming '.attachments == {}' || fail "the termination hook ended before the volume was detached"
say "the termination hook leaves the volume detached"

stop two@team
within 40 "the volume that Nomad does not unstage is freed" is_free data@team
is_attached_to data n1 || fail "its twin was harmed"
equals "$refused" calls '.code == "UNAUTHENTICATED"' || fail "a detach lacked the secret"

within 30 "a shim from an artifact serves beside its plugin" holds plugin/csi/beside '.ControllersHealthy == 1'
create_volume kept '{"PluginID": "beside"}'
run_job sample-beside "${tarball[@]}" -var storage=/common/storage/.
overlap() { equals 2 allocations beside running n1; }
within 30 "in an update, two allocations overlap" overlap
create_volume meanwhile '{"PluginID": "beside"}'
within 40 "the update ends" holds job/beside/deployment '.Status == "successful" and .JobVersion == 1'
knows_both() {
  on n1 csi-shim status --json --state-dir /srv/nomad/client/csi/controller/beside/.csi-shim |
    jq -e '[.volumes[].name] | contains(["kept", "meanwhile"])'
}
within 30 "the new shim knows what both have created" knows_both

# Nomad stops system jobs at once in a forced drain.
put "node/$(node_id n1)/drain" '{"DrainSpec": {"Deadline": -1}}'
within 40 "in a drain, the plugin outlasts its user" stored data '.stages == [] and .publishes == []'
within 5 "the shim has noticed the drain" traced '"this node drains'
within 10 "and then ends" equals 0 allocations sample running n1

#!/usr/bin/env bash
# `verify` on Nomad: a plugin that works, each way to fail, and that nothing is left after any.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

state() {
  api GET 'jobs?namespace=*' | jq -r '.[].ID' &&
    api GET 'volumes?type=csi&namespace=*' | jq -r '.[].ID | select(startswith("csi-shim-wake") | not)' &&
    ls "$storage"/{volumes,snapshots}
}

# verifies STATUS PATTERN COMMAND...: all is gone by the time that the command ends.
verifies() {
  local output status=0
  output=$(as_operator n1 NOMAD_NAMESPACE=apps "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && ${output//$'\n'/ } =~ $2 && $output != *hush* ]] || fail "${*:3}: $status, $output"
  equals "$before" state || fail "${*:3} has left $(state): $output"
  say "it exits with $1, and leaves nothing: ${output##*$'\n'}"
}

# token_with CAPABILITY...: for the namespace apps, besides reading nodes and plugins.
token_with() {
  local name=verify-$# list
  list=$(printf '"%s",' "$@")
  put "acl/policy/$name" "$(jq -n --arg name "$name" --arg rules "node { policy = \"read\" }
    plugin { policy = \"read\" }
    namespace \"apps\" { capabilities = [$list] }" '{Name: $name, Rules: $rules}')"
  api PUT acl/token "{\"Type\": \"client\", \"Policies\": [\"$name\"]}" | jq -r .SecretID
}

start_cluster 2
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with '"/busybox", "env", "SAMPLE_SECRET=key=hush", "/csi-shim", "serve", "--"'
put namespace/apps '{"Name": "apps"}'
echo 'secrets = { key = "hush" }' >"$common/secrets.toml"
verify=(csi-shim verify sample --secrets-file /common/secrets.toml)
before=$(state)

say "a plugin that works, with the fewest rights"
least=$(token_with csi-write-volume csi-mount-volume submit-job read-job)
verifies 0 'ok .*s  create ok .*write on n1 .*release on n1 .*read on n2 .*release on n2 .*snapshot .*restore .*check the source .*clone .*resize .*read after the resize .*delete sample works' \
  "NOMAD_TOKEN=$least" "${verify[@]}" --size 1M --opt tier=fast

say "wrong calls and missing rights"
verifies 1 'Nomad has no plugin absent' csi-shim verify absent
verifies 2 'is no address' NOMAD_ADDR=n1 "${verify[@]}"
verifies 2 'on Nomad, give --secrets-file' csi-shim verify sample --secret key=hush
verifies 2 'is for Nomad' "${verify[@]}" --engine swarm
verifies 1 'cannot read the namespace absent' NOMAD_NAMESPACE=absent "${verify[@]}"
verifies 1 'token with plugin:read' NOMAD_TOKEN= "${verify[@]}"
verifies 1 'create failed: .*token with csi-write-volume' "NOMAD_TOKEN=$(token_with read-job)" "${verify[@]}"
verifies 1 'write on n1 failed: .*token with submit-job' \
  "NOMAD_TOKEN=$(token_with csi-write-volume read-job)" "${verify[@]}"
verifies 1 'token with read-job' \
  "NOMAD_TOKEN=$(token_with csi-write-volume csi-mount-volume submit-job)" "${verify[@]}"

say "a plugin that fails"
# The plugin's refusal has these words, so it seems to quote the secret.
echo 'secrets = { key = "missing or wrong" }' >"$common/wrong.toml"
verifies 1 'create failed: .*the secret "key" is <secrets.key>' \
  csi-shim verify sample --secrets-file /common/wrong.toml
faults 'ControllerPublishVolume fail=PERMISSION_DENIED'
verifies 1 'write on n1 failed: .*(PermissionDenied|PERMISSION_DENIED)' "${verify[@]}"
faults 'NodeStageVolume node=disk-n2 fail=DATA_LOSS'
verifies 1 'read on n2 failed: .*DataLoss' "${verify[@]}"

faults 'CreateSnapshot fail=INTERNAL'
verifies 1 'snapshot failed: .*Internal' "${verify[@]}"

say "a timeout and an interrupt, each while a call is under way"
faults 'CreateVolume delay=2s'
verifies 1 'create failed: timed out: the plugin has not answered' "${verify[@]}" --timeout 1s
faults 'NodePublishVolume delay=3s'
verifies 1 'failed: interrupted' timeout --preserve-status -s INT 2 "${verify[@]}"
faults ''

say "a node that is left out, and one that has no room"
nomad node eligibility -disable "$(node_id n1)" >/dev/null
put jobs "$(api GET "node/$(node_id n2)" | jq '{Job: {ID: "filler", Type: "batch", Datacenters: ["dc1"],
  TaskGroups: [{Name: "filler", Tasks: [{Name: "filler", Driver: "docker",
    Resources: {CPU: (.NodeResources.Cpu.CpuShares - 110), MemoryMB: 32},
    Config: {image: "busybox:1", args: ["sleep", "600"], network_mode: "none"}}]}]}}')"
within 30 "a job fills the other" runs filler
before=$(state)
# The words are the shim's once its next poll has shown the job.
verifies 1 'node n1 is left out, as it is down, ineligible .* write on n2 failed: .*(cpu is exhausted|not enough cpu)' \
  "${verify[@]}" --timeout 3s

#!/usr/bin/env bash
# No allocation waits unexplained, and each remedy works as it is printed.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

remedy() { echo ".waits[] | select(.service == \"$1\") | .remedy"; }
# named JOB CAUSE FIELD PATTERN: on both controllers.
named() {
  local node
  for node in n1 n2; do
    waits "$node" ".service == \"$1\" and .cause == \"$2\" and (.$3 // \"\" | test(\"$4\"))" || return
  done
}
# run_edited_plugin SED-SCRIPT [OPTION...]
run_edited_plugin() {
  sed "$1" "$jobs/sample-monolith.nomad.hcl" |
    nomad job run -detach -var shim=/common/bin/csi-shim -var storage=/common/storage "${@:2}" - >/dev/null
}
doctor_says() { prints "$2" eval "on $1 csi-shim doctor | tr -s '\n ' ' '"; }

start_cluster 2
apply_policy observe sample
apply_policy repair sample
# shellcheck disable=SC2016  # Nomad expands it.
only_n1='constraint {\n attribute = "${node.unique.name}"\n value = "n1"\n }'
run_edited_plugin "s/group \"monolith\" {/&\n $only_n1/"
within 60 "the plugin runs on one node" plugin_is_up 1
create_volume elsewhere
write elsewhere elsewhere nodes=n2
within 20 "a job for the other node lacks it" waits n1 '.cause == "no-plugin" and (.remedy | test("node job there"))'
install_plugin monolith with
within 70 "and runs once the plugin does" runs elsewhere n2
stop elsewhere

for volume in taken twice refused broken unmountable flaky large; do create_volume "$volume"; done
write first taken
write twice twice
within 30 "a job runs" runs first
within 30 "and another" runs twice

faults "ControllerPublishVolume volume=$(csi_id refused) fail=FAILED_PRECONDITION" \
  "ControllerPublishVolume volume=$(csi_id broken) fail=PERMISSION_DENIED" \
  "NodeStageVolume volume=$(csi_id unmountable) fail=INVALID_ARGUMENT" \
  "NodeStageVolume volume=$(csi_id flaky) fail=UNAVAILABLE"
write "it's-second" taken
write twice twice edition=2 canary=1
write large large memory=9999999
write broken broken reschedule=true delay=1h
for job in refused unmountable flaky mistyped; do write "$job" "$job"; done
within 20 "a blocked job is named, with the volume's user" named "it's-second" busy text 'allocation first.app'
within 10 "so is one that gets \"volume max claims reached\"" named twice busy text 'allocation twice.app.*max claims'
within 10 "an attach that Nomad retries, with the plugin's error" named refused attach error FAILED_PRECONDITION
within 10 "an attach that has failed its allocation" named broken attach error PermissionDenied
within 10 "a stage that has" named unmountable mount error InvalidArgument
within 10 "a stage that the shim retries" named flaky mount error 'NodeStageVolume: UNAVAILABLE'
within 10 "a volume that does not exist" named mistyped no-volume volume mistyped
within 10 "and a cause that has nothing to do with volumes" named large engine engine_says memory
within 10 "doctor counts a failing call as a problem" doctor_says n1 'problem +allocation refused.*FAILED_PRECONDITION'
prints 'allocation twice.app.*waited' on n2 csi-shim explain twice || fail "explain does not name the allocation"

faults
follow n1 "$(remedy "it's-second")" 'nomad job stop'
follow n1 "$(remedy broken)" 'nomad job eval'
stop unmountable
within 20 "a failed job that is stopped no longer waits" not waits n1 '.service == "unmountable"'
write unmountable unmountable reschedule=true delay=1h
within 20 "it does when it is run again" named unmountable mount remedy 'allow that first'
follow n1 "$(remedy unmountable)" 'nomad job eval'
follow n1 "$(remedy large)" 'nomad job status'
create_volume mistyped
follow n1 "$(remedy mistyped)" 'nomad job eval'
put "deployment/fail/$(api GET job/twice/deployment | jq -r .ID)"
write twice twice
stop large
for job in "it's-second" broken unmountable flaky mistyped refused; do within 70 "$job runs" runs "$job"; done
within 20 "the canary is stopped, and goes on asking for its claim" named twice stopped text 'max claims'
asker=$(remedy_of n1 "$(remedy twice)" "restart Nomad's client on ")
restart_agent "${asker##* }"
is_calm() { on n1 csi-shim status --json | jq -e '.shims[0].sees_cluster and (.waits // []) == []'; }
within 60 "nothing waits any more" is_calm
write twice twice edition=2
within 70 "without a canary, the update goes through" \
  holds job/twice/allocations 'any(.JobVersion == 3 and .ClientStatus == "running")'
for job in "it's-second" broken unmountable flaky mistyped refused twice; do stop "$job"; done

# The shim is up, and its plugin takes 20 s to follow, on n2 alone.
run_slow_plugin() {
  local no_restart='s/mode *= "delay"/mode = "fail"/; s/attempts *= .*/attempts = 0/'
  run_edited_plugin "s/health_timeout = .*/health_timeout = \"$1\"/; $no_restart" \
    -var 'prefix=["/csi-shim", "serve", "--", "/busybox", "sh", "/storage/slow"]'
}
echo 'case "$*" in *disk-n2*) /busybox sleep 20 ;; esac; exec "$@"' >"$storage/slow"
within 30 "the volumes are free" is_free taken twice refused broken unmountable flaky mistyped
run_slow_plugin 16s
within 70 "Nomad kills a plugin that is slow to start" equals 1 allocations sample failed n2
write pinned taken nodes=n2
within 30 "doctor on another host says so" \
  doctor_says n1 'on node n2, Nomad has killed the plugin .* within 16s remedy: raise health_timeout'
! doctor_says n1 "run the plugin's node job" || fail "it also says to run the job that runs"
doctor_says n2 'before Nomad found it healthy remedy: .*raise health_timeout' || fail "doctor on its own host does not: $(on n2 csi-shim doctor)"
within 15 "and so does the job that waits for it" waits n1 '.cause == "no-plugin" and (.remedy | test("health_timeout"))'
run_slow_plugin 2m
within 70 "with a longer health_timeout, the job runs" runs pinned n2
within 20 "and doctor is content" on n2 csi-shim doctor

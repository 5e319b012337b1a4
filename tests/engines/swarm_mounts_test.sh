#!/usr/bin/env bash
# A mount that is lost or sick is reported, and no container gets the root disk in its place.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

open_lab
start_nodes a b
echo 'mount-check-interval = "1s"' >"$common/settings.toml"
echo 'secrets = {}' >"$common/secrets.toml"
each "a b" install_plugin disks wrapped CSI_SHIM_METRICS=127.0.0.1:9810 \
  CSI_SHIM_CONFIG=/common/settings.toml CSI_SHIM_SECRETS_FILE=/common/secrets.toml
install_plugin a bare bare SAMPLE_NO_STAGE=1
form_swarm worker b

# on_root_disk NODE: the files that tasks have written under its plugins' mount points.
on_root_disk() { find "$LAB/nodes/$1/lib/plugins" -name written; }
write='echo x >>/data/written'
starts() { grep -c . "$(data disks db)/written"; }
is_sick() {
  says a "db is sick on b, where it is used by [a-z.0-9, ]*db\.1[^:]*: $2" status &&
    says a "problem +the volume db is sick on b" doctor &&
    prints "^csi_shim_sick_mount.*cause=\"$1\",users=\"[^\"]*db\.1" on b busybox wget -qO- http://127.0.0.1:9810/metrics
}
follow_remedy() {
  local before command
  before=$(starts)
  command=$(on a csi-shim status --json | jq -er '.volumes[].sick_mounts[]?.remedy | sub("^[^:]*: "; "")')
  quietly on a timeout 30 sh -c "$command"
  within 20 "the remedy gives the task its volume again" equals $((before + 1)) starts
  within 10 "and the report ends" not says a "is sick" status
}
is_rejected() { prints 'bind source path does not exist' docker service ps --no-trunc "$1"; }

say "without the shim"
create_volume plain bare --sharing all
start_service plain plain true --constraint node.hostname==a
within 20 "a task runs" runs_on plain a
quietly on a docker plugin disable --force bare
quietly on a docker plugin enable bare
start_service next plain "$write"
within 20 "after the plugin was disabled, the next one writes to the root disk" prints . on_root_disk a
docker service rm plain next >/dev/null

say "with the shim"
create_volume db disks --sharing all
start_service db db "$write" --constraint node.hostname==b
within 20 "a task runs" runs_on db b
quietly on b docker plugin disable --force disks
start_service early db "$write"
within 20 "while the plugin is disabled, the next one fails" is_rejected early
docker service rm early >/dev/null
quietly on b docker plugin enable disks
start_service next db "$write"
within 60 "once it is enabled, the mount is made again and the next task runs" runs_on next b
within 5 "on its volume" equals 2 starts
traced b disks "reconnect, because a mount is lost" || fail "the trace does not say why"
docker service rm next >/dev/null
within 10 "the report ends" not says a "is sick" status

echo "the disk is on fire" >"$(data disks db)/.abnormal"
within 20 "the plugin's own condition is reported" is_sick abnormal "the plugin calls.*on fire"
rm "$(data disks db)/.abnormal"

published=$(state_dir b disks)/../$(volume db .ID)
serve_no_fuse b "$published"
within 30 "so is a file system that hangs" is_sick hung "its file system does not respond"
# The server is given up for good, and the next task has a sound mount at the same path.
on b umount --lazy "$published"
follow_remedy
throughout 14 "the check that hung says nothing about the new mount" not says a "is sick" status
serve_no_fuse b "$published"
end_fuse b
within 20 "a file system whose process has ended is reported" is_sick dead "its file system fails: Transport endpoint is not connected"
follow_remedy

say "a plugin that exits at its start"
quietly on b docker plugin disable --force disks
on b docker plugin set disks SAMPLE_LAX=perhaps
if on b docker plugin enable disks 2>/dev/null; then fail "the plugin has started"; fi
start_service late db "$write"
within 20 "the next task fails" is_rejected late
docker service rm late >/dev/null
on b docker plugin set disks SAMPLE_LAX=0
quietly on b docker plugin enable disks

say "bad files, and then a power cut"
echo 'mount-check-interval = ' >"$common/settings.toml"
echo 'secrets = ' >"$common/secrets.toml"
# The manager learns only late that the old connection is dead, as it does behind a router.
cut_power_unnoticed() {
  local before old_port
  before=$(starts)
  old_port=$(ip netns exec "$(lab netns a)" ss -Htn state established sport = :2377 dst 192.0.2.2 | sed 's/.*://; s/ //g')
  ip -n "$(lab netns a)" rule add ipproto tcp dport "$old_port" blackhole
  lab down b
  lab up b
  within 60 "the task runs with its volume" not equals "$before" starts
  ip -n "$(lab netns a)" rule del ipproto tcp dport "$old_port" blackhole
}
refuses_logs() { prints "is not available" on a timeout 3 docker service logs db; }
# Swarm does not get into that state every time.
for tries_left in 2 1 0; do
  cut_power_unnoticed
  end=$((SECONDS + 30))
  until refuses_logs || ((SECONDS > end)); do sleep 0.2; done
  if refuses_logs; then break; fi
  ((tries_left > 0)) || fail "Swarm never refuses that node's logs, so the rest would show nothing"
done
say "Swarm refuses that node's logs from now on"
within 20 "doctor names the settings file" says a "on b, the settings file /common/settings.toml is wrong.*last good" doctor
within 10 "and the secrets file" says a "on b, [^ ]*/common/secrets.toml" doctor
equals "" on_root_disk b || fail "the root disk holds $(on_root_disk b)"
docker service rm db >/dev/null
within 20 'the volume reads "created"' reads created db
equals "" mounts_on b || fail "mounts are left: $(mounts_on b)"

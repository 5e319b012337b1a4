#!/usr/bin/env bash
# The fence service of packaging/fence confirms only what its agent has done.
# shellcheck source=tests/engines/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/engines/fence.sh
source "$engines/fence.sh"

# answers PATTERN NODE [URL]
answers() {
  local answer
  answer=$(ask_fence "$(jq -n --arg node "$2" '{$node}')" "${3:-}")
  [[ $answer =~ $1 ]] || fail "for '$2' it answers: $answer"
}

open_lab
lab host a 1 sleep 600
start_fence a

answers ' 403$' a "${fence_url}x"
answers ' 403$' a "${fence_url%=*}="
answers ' 403$' a "${fence_url%\?*}"
answers 'no fence device.* 500$' b
# shellcheck disable=SC2016  # It must stay text.
for name in '' ../nodes/a 'a a' '$(echo a)' '*' -a $'a\n'; do answers 'not the name of a node 500$' "$name"; done
echo action=status >>"$fence/nodes/a.conf"
answers 'must be off or reboot 500$' a
equals 0 fences answered || fail "the agent has run"
say "it refuses a wrong token, a wrong name and an action that cuts no power"

echo action=off >>"$fence/nodes/a.conf"
touch "$fence/unreachable"
answers 'fence_ipmilan has not powered a off: .+ 500$' a
rm "$fence/unreachable"
not is_off a || fail "the node is off already"
answers '^\{"fenced": true\} 200$' a
is_off a || fail "the node still has power"
answers '^\{"fenced": true\} 200$' a
say "it confirms a node that is off, and no other"

sed -i '1s/^/\xEF\xBB\xBF/; s/=/ = /; s/$/ \r/' "$fence/nodes/a.conf"
answers '^\{"fenced": true\} 200$' a
say "a file from Windows, with spaces, reads like a clean one"

# This BMC cannot power a node on.
printf '%s\n' action=reboot power_timeout=1 >>"$fence/nodes/a.conf"
answers '^\{"fenced": true\} 200$' a
equals 5 fences answered || fail "the agent was not asked to power the node on"
say "a node that does not start again is fenced all the same"

lab down fence
fence_token='' serve_fence
within 10 "without a token it does not start" grep -q "couldn't load any hooks" "$LAB/nodes/fence/host.log"

# shellcheck shell=bash disable=SC2154  # It follows common.sh.
# The fence service of packaging/fence at 192.0.2.12, with Debian's fence_ipmilan. Only ipmitool is
# the lab's own: it cuts the power of the node that it is given as the BMC's address.

fence=$LAB/nodes/fence/etc
fence_token=hunter2-opens-the-fence
fence_url="http://192.0.2.12:9000/hooks/fence?token=$fence_token"

# install_fence NODE...: as its README says. While $fence/unreachable exists, no BMC answers.
install_fence() {
  local node
  [[ $(type -P webhook) && -x /usr/sbin/fence_ipmilan ]] || skip "webhook or fence-agents is not installed"
  mkdir -p "${fence%/*}"
  cp -r "$engines/../../packaging/fence" "$fence"
  mkdir "$fence/nodes"
  for node; do
    printf '%s\n' agent=fence_ipmilan "ip=$node" "ipmitool_path=$fence/ipmitool" power_wait=0 \
      >"$fence/nodes/$node.conf"
  done
  cat >"$fence/ipmitool" <<'SCRIPT'
#!/usr/bin/env bash
cd "$(dirname "$0")" || exit
node=${4:?} action=${!#}
[[ ! -e unreachable ]] || { echo "$node $PPID" >>unanswered && exit 1; }
echo "$node $PPID" >>answered
[[ $action != off ]] || echo "$node" >>cuts
if [[ -e ../../$node/pid ]]; then echo "Chassis Power is on"; else echo "Chassis Power is off"; fi
SCRIPT
  chmod +x "$fence/ipmitool"
  touch "$fence"/{cuts,answered,unanswered}
  # The service cannot see the other nodes' processes. This ends with the test.
  (tail -n +1 -f -s 0.2 --pid=$$ "$fence/cuts" | while read -r node; do lab down "$node"; done) \
    >/dev/null 2>&1 9>&- &
  disown
}

# ask_fence BODY [URL]: prints the answer, and then its status.
ask_fence() {
  nsenter "--net=/run/netns/$(lab netns fence)" curl -s --noproxy '*' --max-time 120 -w ' %{http_code}' \
    -H 'Content-Type: application/json' --data-binary "$1" "${2:-$fence_url}" | tr -d '\n'
}

await_fence() { within 60 "the fence service answers" prints ' 500$' ask_fence '{}'; }

# With the command of its systemd unit.
serve_fence() {
  lab host fence 12 env -C "$fence" "FENCE_TOKEN=$fence_token" FENCE_ADDRESS=192.0.2.12 \
    sh -c "$(sed -n 's/^ExecStart=/exec /p' "$fence/csi-shim-fence.service")"
}

# start_fence NODE...
start_fence() {
  install_fence "$@"
  serve_fence
  await_fence
}

# fences answered|unanswered [NODE]: how often the fence agent has been run so.
fences() { awk -v node="${2:-}" 'node == "" || $1 == node' "$fence/$1" | sort -u | wc -l; }

is_off() { [[ ! -e $LAB/nodes/$1/pid ]]; }

# failovers NODE PROOF [OPTION...]: the records of failovers on that proof in the node's trace, as an array.
failovers() {
  on "$1" csi-shim trace --local --json "${@:3}" | jq -sc "map(select(.event == \"failover\" and .cause == \"$2\"))"
}

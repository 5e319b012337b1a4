#!/usr/bin/env bash
# The operator's commands on real Nomad: with no flags, by Nomad's names, and two shims on a host.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

start_cluster 2
give_controllers "observe repair"
install_plugin split with
create_volume pgdata
write db pgdata 'nodes=n2'
within 30 "db runs on n2" runs db n2
id=$(csi_id pgdata)

for node in n1 n2; do
  within 10 "status on $node joins its two shims" \
    says "$node" "^sample on $node, nomad [0-9.]+ VOLUME[A-Z ]+ pgdata +$id +published +n2 +allocation db[^\$]*[0-9]s\$" status
done
within 5 "explain names the user, and the command for its host" \
  says n1 "in use by allocation db.* on n2.*On n2, .*csi-shim explain $id" explain pgdata
within 5 "there, it names the process" says n2 "Processes on its mounts" explain pgdata@default
within 5 "release refuses, and names the user" says n2 "cannot release pgdata: allocation db" release pgdata
within 10 "doctor finds nothing wrong" says n2 "Nomad $nomad_version.*propagate.*Problems: 0\. Warnings: 0" doctor

within 5 "status --usage has the figures where it is mounted" says n2 "pgdata +- +[0-9.]+K?i?B +[0-9.]+[MG]iB +[0-9]+%" status --usage
within 5 "and elsewhere names that node" says n1 "unknown: only node n2 knows" status --usage
within 5 "resize names Nomad's command" says n1 "capacity_min to 2GiB.*nomad volume create" resize pgdata 2G
says n1 "http://127.0.0.1:4646|HTTP request to an HTTPS" snapshot create pgdata nightly || fail "snapshot does not say whom it asked"

# As on a client that runs only the node plugin.
alone=(--state-dir /srv/nomad/client/csi/node/sample/.csi-shim)
within 5 "a node plugin's shim knows the name and the user" \
  says n2 "pgdata is in use by allocation.*On a host with the plugin's controller" explain pgdata "${alone[@]}"
within 5 "and with the operator's token, which host to ask" \
  prints "^On n1, " as_operator n2 csi-shim explain pgdata "${alone[@]}"

on n1 csi-shim wait --node "$(node_id n2 | cut -c 1-8)" --reattached --timeout 60s >"$common/wait.log" &
waiting=$!
within 10 "wait has begun" grep -q "in use by" "$common/wait.log"
write db pgdata 'nodes=n1'
wait "$waiting" || fail "wait failed: $(cat "$common/wait.log")"
is_attached_to pgdata n1 || fail "wait ended before the volume had moved"
say "wait ended once the volume had moved"
stop db
on n2 csi-shim wait pgdata --timeout 60s
is_free pgdata || fail "wait ended before the volume was free"
within 5 "the trace takes Nomad's names" says n2 "pgdata +NodeUnstageVolume +OK" trace --volume pgdata
within 10 "no host still shows it as held" says n1 "pgdata is free" explain pgdata

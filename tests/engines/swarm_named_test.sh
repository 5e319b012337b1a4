#!/usr/bin/env bash
# The README's stack file, as people write it, and what is then done with its volumes.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"

open_lab
start_nodes a b c
each "a b c" install_plugin nfs wrapped
each "a b c" import_seeded
form_swarm worker b c
creates_of() { calls nfs "select(.method == \"CreateVolume\" and .name == \"$1\" and .code == \"OK\").name" | wc -l; }

say "the stack file"
# shellcheck disable=SC2016  # These are Markdown's backticks.
sed -n '/^```yaml$/,/^```$/{/^```/!p}' "$engines/../../README.md" >"$common/stack.yml"
cat >"$common/lab.yml" <<END
services:
  db:
    image: $shell
    hostname: "{{.Node.Hostname}}"
    command: ['trap exit TERM; echo \$\$HOSTNAME >>/var/lib/postgresql/data/log; /busybox sleep 86400 & wait']
  kv:
    image: $seeded
    environment: {SLOT: "{{.Task.Slot}}"}
    command: ['trap exit TERM; echo \$\$SLOT >>/data/log; /busybox sleep 86400 & wait']
networks: {default: {name: host, external: true}}
END
deploy() { quietly docker stack deploy --detach --resolve-image never -c /common/stack.yml -c /common/lab.yml app; }
# have_started N SLOT...: each of those volumes has been started with N times, and only by its replica.
have_started() {
  local slot
  for slot in "${@:2}"; do
    equals "$1 $slot" sh -c "uniq -c $(data nfs "kv-$slot")/log | xargs" || return
  done
}
deploy
within 30 "the database runs" prints . tasks app_db Running
within 30 "each replica has its own volume" have_started 1 1 2 3
equals 1 creates_of app_data || fail "the volume was created $(creates_of app_data) times"
equals $((20 << 30)) volume app_data .Info.CapacityBytes || fail "it has another size"
equals '["server","share"]' calls nfs 'select(.method == "CreateVolume" and .name == "app_data").keys' ||
  fail "the plugin got other options"
equals "70 seed" sh -c "cd $(data nfs kv-1) && echo \$(stat -c %u .) \$(cat inner/seed)" ||
  fail "Docker has not filled the volume from the image"
within 10 "status names the task, and not its holder" says a "app_data +vol-[0-9] +published +[abc] +app_db.1 " status
within 10 "doctor finds no problem" says a "Problems: 0" doctor

say "a volume follows its task"
for node in a b c; do
  update --constraint-rm "node.hostname==${last:-}" --constraint-add "node.hostname==$node" --force app_db
  within 40 "the database runs on $node" prints " $node\$" log_of nfs app_data
  last=$node
done
equals 4 sh -c "wc -l <$(data nfs app_data)/log" || fail "its log is $(log_of nfs app_data)"
equals c attached nfs app_data || fail "it is attached to $(attached nfs app_data)"

say "each replica keeps its volume"
update --force --update-parallelism 0 app_kv
within 40 "through an update" have_started 2 1 2 3
docker service scale --detach app_kv=1 >/dev/null
released() { (($(docker volume ls --cluster | grep -c '^kv-.* created\| created .* kv-') == $1)); }
within 30 "the volumes of two are released when it is scaled down" released 2
docker service scale --detach app_kv=3 >/dev/null
starts() { for slot in 1 2 3; do uniq -c "$(data nfs "kv-$slot")/log"; done | awk '{ n += $1 } END { print NR, n }'; }
within 30 "and come back when it is scaled up" equals "3 8" starts

say "one writer, and any readers"
serve rival "$(named nfs app_data)" "echo rival >>/data/log" --constraint node.hostname==b
serve neighbour "$(named nfs app_data)" "echo neighbour >>/data/log" --constraint node.hostname==c
image=$seeded serve reader "$(named nfs app_data readonly)" "/busybox touch /data/written; /busybox cat /data/log"
within 60 "a reader runs beside the writer" runs_on reader c
prints "^reader.* \| c" docker service logs reader || fail "it reads $(docker service logs reader 2>&1)"
[[ ! -e $(data nfs app_data)/written ]] || fail "the reader can write"
busy="in use by app_db.1 on c, and its sharing .onewriter. allows only one writer"
within 20 "a second writer waits, explained" says a "rival.1.*$busy" status
within 20 "on the writer's own node too" says a "neighbour.1.*$busy" status
within 20 "and its task's error says why" prints "in use by app_db.1.*only one writer" errors_of neighbour
within 40 "as does the other's" prints "$busy" errors_of rival
not prints "rival|neighbour" log_of nfs app_data || fail "a second writer has written"
docker service rm neighbour reader >/dev/null

say "removing"
quietly docker container prune --force
prints "in use by .* on node [bc]" docker volume rm --force app_data || fail "a manager removes a volume that is in use"
serve far "$(named nfs far)" true --constraint node.hostname==b
within 30 "a service runs on a worker" runs_on far b
prints "in use by far.1 on node b" docker volume rm --force far || fail "a manager that has never had its volume removes it"
docker service rm far >/dev/null
quietly docker stack rm app
within 60 "the writer that waited gets it" prints "rival$" log_of nfs app_data
within 30 "the replicas' volumes are released" released 3
for node in a b c; do quietly on "$node" docker system prune --force --volumes; done
for node in a b c; do quietly on "$node" docker volume prune --force --all; done
within 20 "a worker forgets the name" on c docker volume rm app_data
docker service rm rival >/dev/null
expect_no_calls nfs '.method == "DeleteVolume"' "a disk was deleted"

say "options that differ"
sed -i 's/share: \/export, csi-shim.size: 20G/share: \/other, csi-shim.size: 30G/' "$common/stack.yml"
deploy
within 40 "the database has its old data" prints "c rival [abc]$" log_of nfs app_data
within 40 "and so has each replica" equals "3 11" starts
within 10 "doctor names the options" says a "app_data exists.*without its own csi-shim.size, share" doctor
equals 1 creates_of app_data || fail "it was created again"

say "day two"
quietly on a csi-shim resize app_data 30G
prints '"CapacityBytes"|30' on a csi-shim status --usage || fail "it has not grown"
quietly on a csi-shim snapshot create app_data before
serve restored "$(named nfs copy volume-opt=csi-shim.from-snapshot=before volume-opt=csi-shim.mode=0750)" "echo restored >>/data/log"
within 30 "a restore has the data" prints "rival [abc] restored$" log_of nfs copy
equals 750 stat -c %a "$(data nfs copy)" || fail "it has another mode"
docker service rm restored >/dev/null
quietly docker stack rm app

say "docker run"
folder=$(data nfs app_data)
equals seed run a --mount "$(named nfs kv-2 readonly volume-subpath=inner)" "/busybox cat /data/seed" ||
  fail "a manager's container does not get its subpath"
quietly docker volume create --driver nfs --opt csi-shim.size=1M fresh
quietly run a --volume fresh:/data "echo first >/data/log"
equals first run a --volume fresh:/data:ro "/busybox cat /data/log" || fail "its second container lacks the data"
prints "only on a manager" run b --mount "$(named nfs fresh)" true || fail "a worker does not say what to do"
prints "the nearest is csi-shim.size" docker volume create --driver nfs --opt csi-shim.sise=1M typo ||
  fail "a wrong option is not named"
quietly docker volume rm app_data
[[ ! -e $folder ]] || fail "a manager does not delete a volume that is unused"
within 30 "nothing of the shim's is left" equals "" docker service ls -q
expect_no_calls nfs '.two_nodes or .violation' "the plugin saw a call out of order"

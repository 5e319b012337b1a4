#!/usr/bin/env bash
# A volume for one writer never has two. TRIES sets how many global services are tried.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

open_lab
start_nodes a b c
# Like NFS, it has no attach step and keeps nobody out.
each "a b c" install_plugin share wrapped SAMPLE_NO_ATTACH=1 SAMPLE_LAX=1
form_swarm worker b c

# shellcheck disable=SC2016  # The task's shell expands this.
write='while :; do echo $HOSTNAME >>/data/log; /busybox sleep 0.5; done'
# writers VOLUME: the nodes, in the order in which they have taken turns.
writers() { uniq "$(data share "$1")/log" | paste -sd ' '; }

say "global services"
for ((batch = 0; batch < ${TRIES:-10}; batch += 5)); do
  names=("try$batch"{a,b,c,d,e})
  for name in "${names[@]}"; do create_volume "$name" share --scope single --sharing none; done
  create_volume "multi$batch" share --scope multi --sharing onewriter
  names+=("multi$batch")
  for name in "${names[@]}"; do start_service "$name" "$name" "$write" --mode global; done
  has_written() { (($(grep -c . "$(data share "$1")/log") >= 8)); }
  for name in "${names[@]}"; do within 40 "$name has a writer" has_written "$name" >/dev/null; done
  for name in "${names[@]}"; do
    prints '^[abc]$' writers "$name" || fail "$name was written by: $(writers "$name")"
  done
  docker service rm "${names[@]}" >/dev/null
  for name in "${names[@]}"; do within 40 "$name is free" reads created "$name" >/dev/null; done
  say "each of $((batch + 5)) has had one writer"
done

say "a second writer that needs no call"
create_volume beside share --scope multi --sharing onewriter
start_service beside-reader beside,readonly true --constraint node.hostname==b
within 20 "a reader has the volume on b" runs_on beside-reader b
# The leader's shim is kept from taking the writer's place before both have started.
signal=STOP kill_child a proxy
for name in first second; do
  start_service $name beside "${write/\$HOSTNAME/$name}" --mode global --constraint node.hostname==b
  within 20 "the $name global writer runs" runs_on $name b
done
signal=CONT kill_child a proxy
within 15 "the second is stopped" runs_on second ""
last_writers() { tail -n 3 "$(data share beside)/log" | sort -u; }
within 5 "and the first writes alone" equals first last_writers
throughout 8 "for good" equals first last_writers
says a "has stopped a second user of beside: Swarm started second" doctor || fail "doctor does not say why"
docker service rm beside-reader first second >/dev/null

say "a new leader, before the node is known to be down"
create_volume early share --scope single --sharing none
start_service old-early early "$write" --constraint node.hostname==b
within 20 "it writes" equals b writers early
lab link b down
docker service rm old-early >/dev/null
start_service new-early early "$write" --constraint node.hostname==c
restart_dockerd a
within 60 "explain names the node" says a "node b has it and is down" explain early
throughout 8 "and the writer keeps its place" equals b writers early
lab link b up
within 120 "once the node is back, the new writer follows the old" equals "b c" writers early
docker service rm new-early >/dev/null

say "a writer that is cut off"
volumes=(one none read)
create_volume one share --scope multi --sharing onewriter
create_volume none share --scope multi --sharing none
create_volume read share --scope multi --sharing onewriter
start_service reader read,readonly true --constraint node.hostname==c
for name in "${volumes[@]}"; do start_service "old-$name" "$name" "$write" --constraint node.hostname==b; done
all_written_by() { for name in "${volumes[@]}"; do equals "$1" writers "$name" || return; done; }
within 20 "it writes" all_written_by b
lab link b down
within 30 "its node is down" prints ' b +Down' docker node ls
docker service rm old-one old-none old-read >/dev/null
for name in "${volumes[@]}"; do start_service "new-$name" "$name" "$write" --constraint node.hostname==c; done
all_paused() { for name in "${volumes[@]}"; do equals pause volume "$name" .Spec.Availability || return; done; }
within 10 "once its service is removed, the shim pauses the volume" all_paused
restart_dockerd a
within 30 "after a restart of the manager, explain names the node" says a "node b has it and is down" explain one
throughout 8 "and the writer keeps its place" all_written_by b
quietly docker node promote c
within 30 "c is a manager" prints ' c .*Reachable' docker node ls
quietly docker node demote a
manager=c
within 60 "and then the leader" prints ' c .*Leader' docker node ls
throughout 8 "the writer keeps its place through that too" all_written_by b
quietly docker node promote a # The only manager that b knows of.
within 60 "a is a manager again" prints ' a .*Reachable' docker node ls
lab link b up
taken_over() { equals "b c" writers one && equals "b c" writers none; }
within 90 "once the node is back, the new writers follow the old" taken_over
within 30 "beside a reader, explain says what the new one waits for" says c "new-read.*restart dockerd" explain read
restart_dockerd c
within 60 "and that remedy works" all_written_by "b c"
docker service rm reader new-one new-none new-read >/dev/null
for name in "${volumes[@]}"; do within 30 "$name reads \"created\"" reads created "$name"; done
within 20 "nothing of the shim's is left" equals "" own_objects

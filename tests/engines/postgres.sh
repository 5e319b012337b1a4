# shellcheck shell=bash
# PostgreSQL as a task, and a client outside its node that notes each commit that was acknowledged.
# shellcheck source=tests/engines/common.sh
[[ -v common ]] || source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Swarm tries to pull even an image that it has, and this name keeps it on the node.
postgres_image=localhost:0/postgres:1
psql=(chroot "$LAB_CACHE/guest-root" sh -c 'exec /usr/lib/postgresql/*/bin/psql -XAtq "$@"' psql)

# The task's script is $common/postgres. Like the official image, it makes a new database on an empty
# volume. Unlike that, it sets owners and modes only if $common/repair-owners exists.
prepare_postgres() {
  cat >"$common/postgres" <<'END'
set -e
PATH=$PATH:$(echo /usr/lib/postgresql/*/bin)
export PGDATA=/data/pg
echo postgres:x:999:999::/:/bin/sh >/etc/passwd
as_postgres='setpriv --reuid 999 --regid 999 --clear-groups'
if [ ! -e $PGDATA ]; then
  busybox mkdir -m 700 $PGDATA
  busybox chown 999:999 $PGDATA
  $as_postgres initdb --auth trust --no-locale --no-sync --wal-segsize 1 >/dev/null
  echo host all all all trust >>$PGDATA/pg_hba.conf
  busybox sync -f $PGDATA
elif [ -e /common/repair-owners ]; then
  busybox chown -R 999:999 $PGDATA
  busybox chmod -R u+rwX,go= $PGDATA
fi
exec $as_postgres postgres -h 0.0.0.0 -k '' -c io_method=sync -c jit=off -c recovery_init_sync_method=syncfs
END
  cp "$LAB_CACHE/postgres.tar" "$common/"
  lab host reader 10 true
}

import_postgres() { on "$1" docker import /common/postgres.tar "$postgres_image" >/dev/null; }

# The last options notice a server that has lost its power.
conninfo() {
  echo "host=$1 user=postgres sslmode=disable gssencmode=disable connect_timeout=10" \
    "keepalives_idle=2 keepalives_interval=1 tcp_user_timeout=8000"
}

# sql ADDRESS COMMAND...
sql() {
  local command commands=()
  for command in "${@:2}"; do commands+=(-c "$command"); done
  timeout 60 nsenter "--net=/run/netns/$(lab netns reader)" "${psql[@]}" "$(conninfo "$1")" \
    -v ON_ERROR_STOP=1 "${commands[@]}"
}

# The IDs are random, so that a database that has lost rows cannot make them again.
create_table() { sql "$1" 'CREATE TABLE commits (id uuid PRIMARY KEY DEFAULT gen_random_uuid())'; }

# start_writer JOURNAL ADDRESS,... [NAME N]: commits row after row on whichever server answers. psql
# prints an ID only once its commit has been acknowledged.
start_writer() {
  touch "$1"
  # shellcheck disable=SC2016  # The inner shell expands these.
  lab host "${3:-writer}" "${4:-11}" bash -c 'while ((SECONDS < 3600)); do
      "${@:2}" <<<"INSERT INTO commits DEFAULT VALUES RETURNING id \watch 0.02" >>"$1"
      sleep 0.5
    done' bash "$1" "${psql[@]}" "$(conninfo "$2")"
}
stop_writer() { lab down writer; }

acknowledged() { grep -xE '[0-9a-f-]{36}' "$1" || (($? == 1)); }
count() { acknowledged "$1" | wc -l; }
has_grown() { (($(count "$1") >= $2)); }

# await_commits JOURNAL
await_commits() { within 120 "100 more commits are acknowledged" has_grown "$1" $(($(count "$1") + 100)); }

# expect_rows ADDRESS JOURNAL WHEN
expect_rows() {
  local wanted stored missing
  wanted=$(acknowledged "$2" | sort)
  [[ -n $wanted ]] || fail "no commit was acknowledged before $3"
  equals t sql "$1" "SELECT to_regclass('commits') IS NOT NULL" ||
    fail "all $(wc -l <<<"$wanted") acknowledged rows are missing after $3: the table is gone"
  stored=$(sql "$1" 'SELECT id FROM commits' | sort) || fail "the rows cannot be read after $3"
  missing=$(comm -23 <(echo "$wanted") <(echo "$stored") | wc -l)
  ((missing == 0)) || fail "$missing of $(wc -l <<<"$wanted") acknowledged rows are missing after $3"
  say "KEPT: all $(wc -l <<<"$wanted") acknowledged rows, after $3"
}

# file_system ADDRESS: the device and the size in KiB of the volume, as the task sees it.
file_system() {
  sql "$1" 'CREATE TEMP TABLE df (line text)' "COPY df FROM PROGRAM 'busybox df -Pk /data'" 'TABLE df' |
    awk 'END { print $1, $2 }'
}

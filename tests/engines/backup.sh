# shellcheck shell=bash disable=SC2154  # It follows swarm.sh or nomad.sh.
# Restic in an image, and SeaweedFS as an S3 server at 192.0.2.9. Both come from conda-forge.

tools=$LAB_CACHE/backup-tools
restic_image=localhost:0/restic:1
s3=s3:http://192.0.2.9:8333/backups
# shellcheck disable=SC2016  # Nothing may expand it.
declare -A backup_secrets=([RESTIC_PASSWORD]='pass word$HOME"' [AWS_ACCESS_KEY_ID]=lab-key [AWS_SECRET_ACCESS_KEY]=lab-secret-key)

start_s3() {
  rm -rf "$LAB/s3"
  restart_s3
}

# The repository lies outside the lab's nodes, so that it outlasts them.
restart_s3() {
  if [[ ! -x $tools/bin/weed ]]; then
    command -v micromamba >/dev/null || skip "micromamba is not installed"
    flock "$LAB_CACHE/tools.lock" micromamba create -q -y -p "$tools" -c conda-forge restic=0.18.1 seaweedfs=4.18 >/dev/null
  fi
  mkdir -p "$LAB/s3"
  # Its parts meet at sockets in /tmp, which another lab's server would take over.
  lab host s3 9 sh -c 'mount -t tmpfs tmp /tmp && exec "$@"' sh env "AWS_ACCESS_KEY_ID=${backup_secrets[AWS_ACCESS_KEY_ID]}" \
    "AWS_SECRET_ACCESS_KEY=${backup_secrets[AWS_SECRET_ACCESS_KEY]}" "$tools/bin/weed" server -s3 -ip 192.0.2.9 \
    "-dir=$LAB/s3" -master.volumeSizeLimitMB=512 -volume.max=100 -master.raftHashicorp -master.electionTimeout=1s
}
await_s3() {
  within 90 "the S3 server answers" prints AccessDenied nsenter "--net=/run/netns/$(lab netns s3)" \
    curl -s --noproxy '*' http://192.0.2.9:8333/backups
}

# import_restic NODE
import_restic() {
  local root=$common/restic.$1 name
  mkdir -p "$root/bin"
  cp "$common/bin/busybox" "$tools/bin/restic" "$root/bin/"
  for name in $(busybox --list | grep -vx busybox); do ln -s busybox "$root/bin/$name"; done
  ldd /bin/true | grep -oE '/[^ ]+/ld-[^ ]+' | xargs cp --parents -Lt "$root" # It needs only the loader.
  tar -C "$root" -c . | on "$1" docker import - "$restic_image" >/dev/null
  rm -r "$root"
}

# Plain restic, as on a machine that has never seen the shim.
restic() {
  local key variables=()
  for key in "${!backup_secrets[@]}"; do variables+=("$key=${backup_secrets[$key]}"); done
  nsenter "--net=/run/netns/$(lab netns s3)" timeout -s KILL 120 env -i "${variables[@]}" \
    "$tools/bin/restic" --no-cache -r "$s3" "$@"
}
backups() { restic snapshots --no-lock --json "$@" | jq length; }
locks() { restic list locks --no-lock; }

# expect_no_secrets FILE...
expect_no_secrets() {
  not grep -rlF -e 'pass word' -e "${backup_secrets[AWS_SECRET_ACCESS_KEY]}" "$@" || fail "a secret has got out"
}

# Files of every kind, and what a copy has to keep of them.
make_files() (
  cd "$1" || exit
  mkdir -p "a folder/empty" .hidden
  head -c 3000000 /dev/urandom >"a folder/random"
  ln "a folder/random" .hidden/linked
  ln -s ../nowhere "a folder/dangling"
  echo odd >$'-new\nline \xff'
  truncate -s 1G sparse
  echo middle | dd of=sparse bs=1M seek=500 conv=notrunc status=none
  mkfifo pipe
  chown -hR 1234:5678 "a folder" .
  chmod 4750 "a folder/random"
  chmod 710 .
  setfattr -n user.origin -v 0x006c6162 sparse
  touch -hd 2001-02-03 "a folder" "a folder/dangling" sparse .
)
facts_of() (
  cd "$1" || exit
  find . -printf '%p %y %U:%G %m %Ts %l' \( -type f -printf ' %n %s' -o -true \) -printf '\n' | LC_ALL=C sort
  find . -type f -size -9M -exec md5sum {} + | LC_ALL=C sort
  echo "$(($(stat -c %b sparse) < 20000)) $(dd if=sparse bs=1M skip=500 count=1 status=none | tr -d '\0')"
  getfattr -d sparse
)
# expect_same FOLDER FOLDER
expect_same() { diff -a <(facts_of "$1") <(facts_of "$2") || fail "$2 differs from $1"; }

#!/usr/bin/env bash
# `wrap` from each kind of source on a real engine, and swaps that are cut short.
# shellcheck source=tests/engines/common.sh
source "$(dirname "$0")/common.sh"

open_lab
start_nodes a
plugins=$LAB/nodes/a/lib/plugins
evidence() { tail -n 30 "$LAB/nodes/a/dockerd.log"; }

docker() { on a docker "$@"; }
wrap() { on a csi-shim wrap "$@"; }
field() { docker plugin inspect "$1" | jq -rc ".[0] | $2"; }
check() { "${@:2}" || fail "$1"; }
has_ledger() { [[ -n $(find "$plugins/$(field "$1" .Id)/propagated-mount/.csi-shim" -name 'ledger*') ]]; }

# refuses STATUS PATTERN ARGUMENT...
refuses() {
  local before output status=0
  before=$(docker plugin ls -q)
  output=$(wrap "${@:3}" 2>&1 >/dev/null) || status=$?
  [[ $status == "$1" && $output =~ $2 && $output != *$'\n'* ]] || fail "wrap ${*:3}: $status, $output"
  check "wrap ${*:3} changed the plugins" equals "$before" docker plugin ls -q
}

# cut_short ARGUMENT...: runs wrap from outside the node, and kills it in the middle of its upload.
cut_short() {
  DOCKER_HOST=unix://$LAB/nodes/a/run/docker.sock "$CSI_SHIM" wrap "$@" &
  while [[ -z $(find "$plugins/storage" -name data -size +9k 2>/dev/null) ]] && kill -0 $!; do sleep 0.01; done
  kill -9 $!
  wait $! || true
}

say "an image"
mkdir "$common/storage" "$common/other"
import_image a sample csi-shim
cut_short sample --name from-image -- sample-plugin
within 20 "Docker has given the upload up" equals "" ls -A "$plugins/tmp"
wrap sample --name from-image --mount /common/storage:/storage --setting SAMPLE_ROOT=/storage \
  -- sample-plugin
check "the first try has not garbled the layer" \
  gzip -t "$(find "$plugins/storage/blobs" -type f -size +100k)"
docker plugin set from-image SAMPLE_NO_ATTACH=1 CSI_SHIM_QUEUE_LIMIT=77
docker plugin enable from-image
within 10 "the shim runs in it" has_ledger from-image
check "it has Docker's socket" prints /var/run/docker.sock field from-image .Config.Mounts
check "no container is left" equals "" docker ps -aq

say "one folder under two names"
wrap sample --output /common/twin -- sample-plugin
wrap /common/twin --name twin-1
wrap /common/twin --name twin-2

say "a large image"
truncate -s 101M "$common/bin/ballast"
tar -C "$common/bin" -c csi-shim ballast | docker import - large >/dev/null
check "it shows progress" prints "Creating large:latest: 100 of 1[0-9]+ MiB" \
  wrap large --name large -- /csi-shim sample-plugin

say "bad sources"
import_image a busybox busybox
tar -C "$common/bin" -c busybox | docker import --platform linux/s390x - foreign >/dev/null
refuses 2 "no CSI plugin" busybox --name x
refuses 2 "is for linux/s390x" foreign --name x
refuses 2 "no plugin folder, installed plugin or local image" absent --name x
refuses 1 "installed already" sample --name from-image -- sample-plugin
refuses 2 "no plugin absent:latest is installed" absent --replace

say "a folder whose script holds the socket's path"
folder=$common/folder
mkdir -p "$folder/rootfs/bin"
cp "$common/bin/csi-shim" "$folder/rootfs/bin/plugin"
cp "$common/bin/busybox" "$folder/rootfs/bin/sh"
cat >"$folder/rootfs/start.sh" <<'EOF'
#!/bin/sh
echo "$TOKEN" >/token
exec /bin/plugin sample-plugin --root /storage --endpoint unix:///run/docker/plugins/own.sock "$@"
EOF
chmod +x "$folder/rootfs/start.sh"
cat >"$folder/config.json" <<'EOF'
{"Entrypoint": ["/start.sh"], "propagatedmount": "/data/published",
 "interface": {"socket": "own.sock", "types": ["docker.csicontroller/1.0", "docker.csinode/1.0"]},
 "env": [{"name": "TOKEN", "settable": ["value"], "value": null}],
 "args": {"name": "flags", "settable": ["value"]},
 "mounts": [{"name": "storage", "type": "bind", "source": "/common/storage",
             "destination": "/storage", "options": ["rbind"], "settable": ["source"]}],
 "linux": {"capabilities": ["CAP_SYS_ADMIN"], "devices": null}}
EOF
wrap /common/folder --name from-folder --no-docker-socket
docker plugin enable from-folder
within 10 "the shim runs in it" has_ledger from-folder
check "it has no Docker socket" not prints docker.sock field from-folder .Config.Mounts

say "an installed plugin"
name=example/own:1
docker plugin create $name /common/folder
docker plugin set $name 'TOKEN=hush, hush=1' storage.source=/common/other 'flags=--lax --no-log'
docker plugin enable $name
settings() { field $name '[.Settings.Env, .Settings.Args, .Config.Mounts[0].Source] | del(.[0][] | select(startswith("CSI_SHIM")))'; }
config() { field $name '.Config | del(.rootfs, .DockerVersion) | .Linux.Capabilities -= ["CAP_SYS_RESOURCE"]'; }
own_settings=$(settings)
own_config=$(config)
address() { field $name '[.Id, .Config.Interface.Socket]'; }
own_address=$(address)
wrap $name --output /common/written
check "no value of the operator's is written" not grep -rqE 'hush|/common/other|--no-log' \
  "$common/written" --exclude=csi-shim --exclude=plugin --exclude=sh
refuses 2 "is not wrapped" $name --undo

say "--replace, killed while Docker pulls the new plugin"
echo kept >"$plugins/$(field $name .Id)/propagated-mount/note"
kept() {
  local home
  home=$plugins/$(field $name .Id)
  equals kept cat "$home/propagated-mount/note" && equals "$own_settings" settings &&
    equals true field $name .Enabled && [[ -z $(find "$plugins" -maxdepth 1 -name 'csi-shim*') ]]
}
cut_short $name --replace
check "the swap was cut short" test -e "$plugins"/csi-shim-swap-*/plugin.tar
wrap $name --replace
check "the swap lost nothing" kept
within 10 "the shim runs in it" has_ledger $name
check "no token is in its config.json" not prints hush config
check "it has the same ID and socket" equals "$own_address" address
check "the shim is behind that socket" prints "serving sample.csi-shim on /run/docker/plugins/own.sock" \
  tail -n 5 "$LAB/nodes/a/dockerd.log"

say "--replace with a new version, twice, of a plugin that keeps a volume in its root file system"
rootfs() { echo "$plugins/$(field $name .Id)/rootfs"; }
mkdir -p "$(rootfs)/var/lib/volumes/db"
echo rows >"$(rootfs)/var/lib/volumes/db/table"
chown 999:999 "$(rootfs)/var/lib/volumes/db/table"
has_rows() { equals "999 5" stat -c '%u %s' "$(rootfs)/var/lib/volumes/db/table"; }
refuses 1 "keeps data in /var/lib/volumes.*--mount /srv:/var/lib/volumes" $name --replace --mount /srv:/var/lib/volumes
for version in 2 3; do
  echo $version >"$folder/rootfs/version"
  check "it names the folder" prints "Carrying over.* /var" wrap /common/folder --name $name --replace
  check "version $version is installed" equals $version cat "$(rootfs)/version"
  check "the volume is there" has_rows
done

say "--undo"
layers() { find "$plugins/storage/blobs" -type f -size +100k | wc -l; }
wrap $name --undo
check "the swap back lost nothing" kept
check "nor its volume" has_rows
within 10 "the layers of the swaps are deleted" equals "$(docker plugin ls -q | wc -l)" layers
check "the plugin is as it was" equals "$own_config" config

say "a plugin that lacks what its profile needs"
docker swarm init --advertise-addr 192.0.2.1 >/dev/null
docker plugin set twin-1 CSI_SHIM_PROFILE=democratic-csi
check "doctor names the danger" prints "twin-1:latest lacks the variable .*=blkid, so it formats" on a csi-shim doctor
quietly wrap twin-1 --replace
check "wrap has mended it" prints =blkid field twin-1 .Settings.Env
check "doctor is content" not prints "twin-1:latest lacks" on a csi-shim doctor
say passed

# shellcheck shell=bash
# The trial on the sample plugin's ext4 disks.
# shellcheck source=tests/engines/trial.sh
source "$(dirname "${BASH_SOURCE[0]}")/trial.sh"

# The disk server's folder, where `calls`, `data` and `attached` look for the plugin "disks".
disks=$common/disks

# sample_trial [OPTION...]. SERVER_FLAGS go to the disk server. SAMPLE names another binary as the plugin.
sample_trial() {
  local work=$LAB/sample program=${SAMPLE:-$CSI_SHIM}
  ((EUID == 0)) || skip "real engines need root"
  mkdir -p "$work/files/etc"
  printf '[plugin]\nmounts = ["/dev:/dev"]\ndevices = ["all"]\n' >"$work/files/etc/disks.toml"
  tar -C "$(dirname "$program")" -chf "$work/image.tar" --transform 's,.*,csi-shim,' "${program##*/}"
  run_trial --size 256 --change 'ENTRYPOINT ["/csi-shim"]' \
    --server "$(realpath "$program") sample-plugin --endpoint $common/disks.sock --root $disks --no-node \
      --serve-disks 192.0.2.9:10809 ${SERVER_FLAGS:-}" \
    --files "$work/files" --wrap --config=/etc/disks.toml --set SAMPLE_DISK_SERVER=192.0.2.9:10809 \
    "$@" "$work/image.tar" localhost:0/sample:1 -- sample-plugin
}

#!/usr/bin/env bash
# package_test.sh BUILD-FOLDER: installs the packages away from the checkout, and uses them there.
set -euo pipefail
source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR

"$source/packaging/package" "$build" "$work/dist"
cd "$work/dist"
[[ $(sha256sum --check SHA256SUMS | grep -c OK) == 2 ]]

root=$work/root
mkdir -p "$root"/var/lib/dpkg/{info,updates} "$work/unpacked"
PATH=$PATH:/usr/sbin:/sbin dpkg --root="$root" --log=/dev/null --force-not-root --install ./*.deb
tar -C "$work/unpacked" --strip-components=1 -xf ./*.tar.gz
diff -r "$root/usr" "$work/unpacked"

cd "$work"
export PATH=$root/usr/bin:$PATH
commit=$(git -C "$source" rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
[[ $(csi-shim --version) == "csi-shim "*" (commit $commit"* ]]
env -i "$root/usr/bin/csi-shim" demo >demo.txt
grep -q created demo.txt

zcat "$root/usr/share/man/man1/csi-shim.1.gz" | groff -man -ww -Tascii -P-cbou >man.txt 2>warnings.txt
diff /dev/null warnings.txt
grep -q -- --no-docker-socket man.txt

# shellcheck source=/dev/null
source "$root/usr/share/bash-completion/completions/csi-shim"
offers() {
  COMP_WORDS=(csi-shim "$@")
  COMP_CWORD=$#
  _csi_shim "$root/usr/bin/csi-shim" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  echo "${COMPREPLY[*]}"
}
[[ $(offers wr) == wrap ]]
[[ $(offers wrap image --rep) == --replace ]]
[[ $(offers serve --engine n) == "nomad none" ]]
[[ $(offers wrap --profile he) == hetzner ]]
[[ $(offers backup --json re) == restore ]]

# The unit's own command must get as far as reading its file.
read -ra command < <(sed -n 's/^ExecStart=//p' "$root/usr/lib/systemd/system/csi-shim@.service")
[[ $("${command[@]}" 2>&1 || true) == *"/etc/csi-shim/%i.toml: No such file"* ]]

# Its README has the user copy this folder and run it as it is.
fence=$root/usr/share/doc/csi-shim/packaging/fence
diff -r "$source/packaging/fence" "$fence"
[[ -x $fence/fence-node ]]
echo passed

# shellcheck shell=bash
# For `wrap --all-nodes`: a real registry that wants a password, on node a.

# shellcheck disable=SC2034  # The tests use it.
repository=192.0.2.1:5000/csi-shim
password=open-sesame

# start_registry NODE...: those nodes trust it, and $manager logs in.
start_registry() {
  local node folder=${common:?}/registry
  mkdir -p "$folder"
  if [[ ! -e $folder/config.yml ]]; then
    quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry \
      -addext subjectAltName=IP:192.0.2.1 -keyout "$folder/key.pem" -out "$folder/ca.crt"
    # shellcheck disable=SC2016  # It is the bcrypt hash of $password.
    echo 'operator:$2b$04$abcdefghijklmnopqrstuuXcjcm5avyCiJoD2uS24xa2lb6fjMB3G' >"$folder/users"
    cat >"$folder/config.yml" <<'END'
version: 0.1
storage: {filesystem: {rootdirectory: /common/registry/data}}
auth: {htpasswd: {realm: lab, path: /common/registry/users}}
http:
  addr: 192.0.2.1:5000
  tls: {certificate: /common/registry/ca.crt, key: /common/registry/key.pem}
END
  fi
  for node; do trust_registry "$node"; done
  on a sh -c 'OTEL_TRACES_EXPORTER=none docker-registry serve /common/registry/config.yml \
    >/common/registry/log 2>&1 9>&- &'
  within 20 "the registry runs" with_login docker login -u operator -p $password 192.0.2.1:5000
}

# The nodes of all labs share their /etc, so the certificate is mounted there.
trust_registry() {
  on "$1" sh -ec 'mkdir -p /etc/docker/certs.d
    mount -t tmpfs certs /etc/docker/certs.d
    mkdir /etc/docker/certs.d/192.0.2.1:5000
    cp /common/registry/ca.crt /etc/docker/certs.d/192.0.2.1:5000'
}

with_login() { on "${manager:?}" env DOCKER_CONFIG=/common/registry/login "$@"; }

# roll_out ARGUMENT...: its output is also in $common/last-output.
roll_out() { with_login csi-shim wrap --all-nodes --timeout "${timeout:-60s}" "$@" 2>&1 | tee "$common/last-output"; }
said() { grep -qE -- "$1" "$common/last-output"; }
shows() { said "$1" || fail "the command did not say: $1"; }

plugin_home() { echo "$LAB/nodes/$1/lib/plugins/$(on "$1" docker plugin inspect -f '{{.ID}}' "$2")"; }
# has_this_shim NODE PLUGIN
has_this_shim() { cmp -s "$common/bin/csi-shim" "$(plugin_home "$@")/rootfs/.csi-shim/csi-shim"; }
has_no_shim() { [[ ! -e $(plugin_home "$@")/rootfs/.csi-shim ]]; }

# A binary that differs from the last one, as a newer version does.
make_newer_shim() {
  cp "$common/bin/csi-shim" "$common/bin/newer"
  echo newer >>"$common/bin/newer"
  mv "$common/bin/newer" "$common/bin/csi-shim"
}

# NAME:AVAILABILITY for each node, and any labels.
availability() {
  docker node ls -q | xargs "${engines:?}/lab" enter "$manager" docker node inspect |
    jq -r 'map([.Description.Hostname, .Spec.Availability] + (.Spec.Labels | keys) | join(":")) | sort | join(" ")'
}

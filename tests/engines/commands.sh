# shellcheck shell=bash
# For the tests of the operator's commands. SHOW_OUTPUT=1 prints all that they say.

# says NODE PATTERN COMMAND...: its output, taken as one line, matches.
says() {
  local output
  output=$(on "$1" csi-shim "${@:3}" 2>&1) || true
  [[ -z ${SHOW_OUTPUT:-} ]] || printf '%s$ csi-shim %s\n%s\n\n' "$1" "${*:3}" "$output" >&3
  printf '%s$ csi-shim %s\n%s\n' "$1" "${*:3}" "$output" >"${common:?}/last-output"
  grep -qE -- "$2" <<<"${output//$'\n'/ }"
}
exec 3>&1

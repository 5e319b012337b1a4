# shellcheck shell=bash
# Debian's Prometheus at 192.0.2.9, with the alerts and the dashboard's queries.
monitoring=${engines:?}/../../packaging/monitoring

# start_prometheus <CONFIG. It ends with the test.
start_prometheus() {
  mkdir "${common:?}/prometheus"
  cp "$monitoring/../alerts.yml" "$common/prometheus"
  sed 's/^  scrape_interval: .*/  scrape_interval: 1s\n  evaluation_interval: 1s/' >"$common/prometheus/config.yml"
  lab host prometheus 9 env -C "$common/prometheus" prometheus --config.file config.yml \
    --storage.tsdb.path data --web.listen-address 192.0.2.9:9090
}

ask_prometheus() {
  nsenter "--net=/run/netns/$(lab netns prometheus)" curl -sS --fail-with-body --noproxy '*' \
    "http://192.0.2.9:9090/api/v1/$1" "${@:2}"
}

# result_has QUERY JQ-CONDITION
result_has() { ask_prometheus query --data-urlencode "query=$1" | jq -e "any(.data.result[]; $2)" >/dev/null; }

# panel_shows TITLE JQ-CONDITION
panel_shows() {
  result_has "$(jq -er --arg title "$1" '.panels[] | select(.title == $title) | .targets[0].expr' \
    "$monitoring/dashboard.json")" "$2"
}

is_alerting() { result_has "ALERTS{alertname=\"$1\"}" true; }

# check_queries [TITLE...]: every rule and panel is evaluated, and only these panels may be empty.
check_queries() {
  local title
  ask_prometheus rules | jq -e '[.data.groups[].rules[].health] | unique == ["ok"]' >/dev/null ||
    fail "an alert's query fails: $(ask_prometheus rules | jq -r '.data.groups[].rules[].lastError // empty')"
  while read -r title; do
    [[ " $* " == *" $title "* ]] || within 20 "the panel \"$title\" has data" panel_shows "$title" true >/dev/null
  done < <(jq -r '.panels[].title' "$monitoring/dashboard.json")
  say "the alerts and the panels have been evaluated"
}

# Prometheus with the alerts, and Grafana with the dashboard, on one of a swarm's managers. The
# plugin needs CSI_SHIM_METRICS=:9808. Run this in this folder:
#
#   GRAFANA_PASSWORD=... docker stack deploy -c stack.yml monitoring
#
# Grafana then listens on port 3000. Neither keeps its data on a volume of the plugin, because they
# are needed most when that fails.
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    user: root # For Docker's socket.
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock:ro
      - prometheus:/prometheus
    configs:
      - {source: prometheus, target: /etc/prometheus/prometheus.yml}
      - {source: alerts, target: /etc/prometheus/alerts.yml}
    deploy:
      placement: {constraints: [node.role == manager]}
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password}
    ports: ["3000:3000"]
    configs:
      - {source: grafana, target: /etc/grafana/provisioning/datasources/csi-shim.yml}
      - {source: grafana, target: /etc/grafana/provisioning/dashboards/csi-shim.yml}
      - {source: dashboard, target: /etc/grafana/dashboards/csi-shim.json}
volumes:
  prometheus:
configs:
  prometheus: {file: swarm.prometheus.yml}
  alerts: {file: ../alerts.yml}
  grafana: {file: grafana.yml}
  dashboard: {file: dashboard.json}

# Grafana reads this file twice: for its data source, and for its dashboard.
apiVersion: 1
datasources:
  - {name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}
providers:
  - {name: csi-shim, options: {path: /etc/grafana/dashboards}}

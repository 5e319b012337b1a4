# Scrapes the shims of the example jobs. Name your clients: a node plugin has the port 9808, and a
# controller 9809. The jobs register no service, because Nomad fails a task when that goes wrong.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: csi-shim
    static_configs:
      - targets: [client1:9808, client1:9809, client2:9808, client2:9809, client3:9808, client3:9809]

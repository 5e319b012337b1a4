# Scrapes the shim in every task that has the service csi-shim, as the example jobs do. The token
# needs read-job in their namespace.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: csi-shim
    nomad_sd_configs:
      - server: http://127.0.0.1:4646
        authorization: {credentials_file: /etc/prometheus/nomad-token}
    relabel_configs:
      - {source_labels: [__meta_nomad_service], regex: csi-shim, action: keep}

# Scrapes the shim on every node of a swarm. It has to run on a manager.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: csi-shim
    dockerswarm_sd_configs:
      - {host: "unix:///var/run/docker.sock", role: nodes, port: 9808}
    relabel_configs:
      # Swarm may list a manager's own address as 0.0.0.0.
      - source_labels: [__meta_dockerswarm_node_manager_address]
        regex: "(.+):[0-9]+"
        replacement: "$1:9808"
        target_label: __address__
      - {source_labels: [__meta_dockerswarm_node_hostname], target_label: instance}

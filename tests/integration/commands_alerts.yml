# For `promtool test rules`: each alert stays quiet on a healthy shim, and fires on a sick one.
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="csi-shim", instance="well"}', values: 1x40}
      - {series: 'csi_shim_stuck_volumes{instance="well"}', values: 0x38 1 1}
      - {series: 'csi_shim_oldest_call_seconds{instance="well"}', values: 40x40}
      - {series: 'csi_shim_calls_total{instance="well", method="NodeStageVolume", code="OK"}', values: 0+5x40}
      - {series: 'csi_shim_calls_total{instance="well", method="NodeStageVolume", code="ABORTED"}', values: 0x30 3x9}
      - {series: 'csi_shim_notice{instance="well", topic="repairs"}', values: 1x40}
      - {series: 'csi_shim_possible_orphans{instance="well"}', values: 0x40}
      - {series: 'csi_shim_waiting_seconds{instance="well", volume="logs", cause="attach"}', values: 20x40}
      - {series: 'csi_shim_waiting_seconds{instance="well", volume="logs", cause="start"}', values: 0+60x40}
      - series: 'csi_shim_waiting_seconds{instance="sick", volume="data", service="db", node="b", cause="mount", error="no disk"}'
        values: 0+60x40
      - {series: 'csi_shim_volume_used_bytes{instance="well", volume="logs"}', values: 80x40}
      - {series: 'csi_shim_volume_total_bytes{instance="well", volume="logs"}', values: 100x40}
      - {series: 'csi_shim_volume_used_bytes{instance="sick", volume="data"}', values: 90x40}
      - {series: 'csi_shim_volume_total_bytes{instance="sick", volume="data"}', values: 100x40}
      - {series: 'csi_shim_volume_used_inodes{instance="sick", volume="mail"}', values: 99x40}
      - {series: 'csi_shim_volume_total_inodes{instance="sick", volume="mail"}', values: 100x40}
      - {series: 'up{job="csi-shim", instance="sick"}', values: 0x40}
      - {series: 'csi_shim_stuck_volumes{instance="sick"}', values: 1x40}
      - {series: 'csi_shim_oldest_call_seconds{instance="sick"}', values: 0+60x40}
      - {series: 'csi_shim_calls_total{instance="sick", method="NodeStageVolume", code="INTERNAL"}', values: 0+5x40}
      - {series: 'csi_shim_notice{instance="sick", topic="ledger"}', values: 1x40}
      - {series: 'csi_shim_possible_orphans{instance="sick"}', values: 1x40}
      - {series: 'csi_shim_forced_releases_total{instance="well"}', values: 0x40}
      - {series: 'csi_shim_forced_releases_total{instance="sick"}', values: 0x30 1x9}
      - {series: 'csi_shim_crashes{instance="well", process="proxy"}', values: 0x40}
      - {series: 'csi_shim_crashes{instance="sick", process="proxy"}', values: 1x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="sick"}', value: 10}
          - {labels: '{}', value: 1}
    alert_rule_test:
      - alertname: CsiShimTaskWaits
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, volume: data, service: db, node: b, cause: mount, error: no disk}
            exp_annotations:
              summary: "db waits for the volume data on b (mount): no disk"
              run: csi-shim explain data
  - interval: 1m
    input_series:
      - {series: 'csi_shim_backup_age_seconds{instance="a", volume="logs"}', values: 86400x2}
      - {series: 'csi_shim_backup_age_seconds{instance="a", volume="data"}', values: 172800x2}
    alert_rule_test:
      - alertname: CsiShimBackupOld
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, volume: data}
            exp_annotations:
              summary: The last good backup of data is 2d 0h 0m 0s old.
              run: csi-shim doctor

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
      - {series: 'up{job="csi-shim", instance="sick"}', values: 0x40}
      - {series: 'csi_shim_stuck_volumes{instance="sick"}', values: 1x40}
      - {series: 'csi_shim_oldest_call_seconds{instance="sick"}', values: 0+60x40}
      - {series: 'csi_shim_calls_total{instance="sick", method="NodeStageVolume", code="INTERNAL"}', values: 0+5x40}
      - {series: 'csi_shim_notice{instance="sick", topic="ledger"}', values: 1x40}
      - {series: 'csi_shim_possible_orphans{instance="sick"}', values: 1x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="sick"}', value: 6}

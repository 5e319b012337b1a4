# Example alerts for `csi-shim serve --metrics HOST:PORT`. The first one assumes a scrape job named csi-shim.
groups:
  - name: csi-shim
    rules:
      - alert: CsiShimDown
        expr: up{job="csi-shim"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The shim on {{ $labels.instance }} does not answer, so its plugin is probably down.
          run: csi-shim doctor

      - alert: CsiShimVolumeStuck
        expr: csi_shim_stuck_volumes > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Unused volumes are still held, as seen on {{ $labels.instance }}: {{ $value }}."
          run: csi-shim status, then csi-shim explain VOLUME

      - alert: CsiShimTaskWaits
        # A task whose cause is "start" has its volumes. Every manager reports the same waits.
        expr: max without (instance) (csi_shim_waiting_seconds{cause!="start"}) > 60
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ or $labels.service "A create" }} waits for the volume {{ $labels.volume }}
            on {{ or $labels.node "no node yet" }} ({{ $labels.cause }}): {{ or $labels.error $labels.engine_says }}
          run: csi-shim explain {{ $labels.volume }}

      - alert: CsiShimMountSick
        expr: csi_shim_sick_mount > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The mount of {{ $labels.volume }} on {{ $labels.instance }} is {{ $labels.cause }}.
          run: csi-shim explain {{ $labels.volume }}

      - alert: CsiShimBackupOld
        # For a daily backup. Every manager reports the same ages.
        expr: min without (instance) (csi_shim_backup_age_seconds > 26 * 3600)
        labels: {severity: critical}
        annotations:
          summary: The last good backup of {{ $labels.volume }} is {{ $value | humanizeDuration }} old.
          run: csi-shim doctor

      - alert: CsiShimScheduleFails
        expr: max without (instance) (csi_shim_notice{topic="backup"}) > 0
        labels: {severity: warning}
        annotations:
          summary: A backup or a snapshot has failed or is missed.
          run: csi-shim doctor

      - alert: CsiShimFailover
        expr: increase(csi_shim_failovers_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The shim on {{ $labels.instance }} has taken a volume from a node that was down (proof {{ $labels.proof }}).
          run: csi-shim doctor

      - alert: CsiShimVolumeForced
        expr: increase(csi_shim_forced_releases_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The shim on {{ $labels.instance }} has seen a volume taken from a node that had not unmounted it.
          run: csi-shim doctor

      - alert: CsiShimCrashed
        expr: csi_shim_crashes > 0
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.process }} on {{ $labels.instance }} has crashed within the last day.
          run: csi-shim doctor

      - alert: CsiShimVolumeFillingUp
        expr: >-
          csi_shim_volume_used_bytes / csi_shim_volume_total_bytes > 0.85
          or csi_shim_volume_used_inodes / csi_shim_volume_total_inodes > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The volume {{ $labels.volume }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full.
          run: csi-shim status --usage, then csi-shim resize {{ $labels.volume }} SIZE

      - alert: CsiShimCallHangs
        expr: csi_shim_oldest_call_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A call on {{ $labels.instance }} has been open for more than five minutes.
          run: csi-shim status

      - alert: CsiShimCallsFail
        expr: sum by (instance, method) (increase(csi_shim_calls_total{code!~"OK|UNIMPLEMENTED"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing on {{ $labels.instance }}."
          run: csi-shim trace --errors --since 30m

      - alert: CsiShimDegraded
        # Repairs are off only by the operator's choice, and the other two have alerts of their own.
        expr: csi_shim_notice{topic!~"repairs|forced|crash"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The shim on {{ $labels.instance }} is degraded ({{ $labels.topic }}).
          run: csi-shim status

      - alert: CsiShimPossibleOrphan
        expr: csi_shim_possible_orphans > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A create whose outcome was lost on {{ $labels.instance }} may have left a volume behind.
          run: csi-shim status

# Prometheus alerting rules. docs/operations.md has the runbook for each alert.
groups:
  - name: mutantd
    rules:
      - alert: MutantdCannotWatch
        expr: mutantd_cluster_watched == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: mutantd cannot watch the cluster.}
      - alert: MutantdHasNoLeader
        expr: sum by (namespace, job) (mutantd_leases_held) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No mutantd holds the Lease, so nothing is reconciled.}
      - alert: MutantdSyncLags
        expr: mutantd_sync_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A stored change has not been synced to the cluster for more than 300s.}
      - alert: MutantdResourcesStalled
        expr: mutantd_resources{phase="Stalled"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A {{ $labels.kind }} is Stalled and requires user intervention."}
      - alert: MutantdCallsFail
        expr: sum by (namespace, job) (rate(mutantd_calls_total{code=~"DATA_LOSS|RESOURCE_EXHAUSTED|INTERNAL"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "RPCs fail with DATA_LOSS, RESOURCE_EXHAUSTED or INTERNAL; the store may be full or corrupt."}
      - alert: MutantdRotationOverdue
        expr: time() - mutantd_rotation_due_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations: {summary: "The rotation of {{ $labels.resource }} is more than an hour overdue."}

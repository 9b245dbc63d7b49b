# Prometheus alerting rules. Name this file under `rule_files`.
groups:
  - name: livehouse
    rules:
      - alert: LivehouseViewStale
        expr: sum by (job, view) (livehouse_stale_instances) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Viewers of {{ $labels.view }} see old numbers. `livehouse status` says why. A hold counts too."

      - alert: LivehouseClickHouseDown
        expr: livehouse_server_breaker_open == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.server }} ClickHouse."

      - alert: LivehouseRedisDown
        expr: livehouse_redis_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} no longer shares work with other nodes, or hears announcements."

      - alert: LivehouseMemoryLow
        expr: livehouse_client_bytes / livehouse_client_bytes_limit > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} will soon refuse large clients. Raise the heap limit, or add a node."

      - alert: LivehouseViewPaused
        expr: livehouse_view_breaker_open == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.view }}, or someone's arguments to it, keeps running out of time or memory."

      - alert: LivehouseQueriesWait
        expr: histogram_quantile(0.95, sum by (job, view, le) (rate(livehouse_queue_wait_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Queries of {{ $labels.view }} wait for a slot. Raise --max-queries, or give it batchBy or a longer throttle."

      - alert: LivehouseMissedChange
        expr: livehouse_spot_checks_total{outcome="differs"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.view }} has missed a change, and refreshes all its instances each time until a restart."

      - alert: LivehouseIncrementalMismatch
        expr: livehouse_incremental_mismatches_total > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.view }} has failed a self-check, and has gone back to full refreshes."

# docs/how-to/operate.md says what to do for each. They use no scrape label, and assume one mesh in a Prometheus.
groups:
  - name: agent-reach
    rules:
      - alert: ReachServiceDown
        expr: |
          label_replace(absent(reach_in_flight{group=~".*registry[.]registrations"}), "service", "registry", "", "")
          or label_replace(absent(reach_in_flight{group=~".*router[.]tasks"}), "service", "router", "", "")
          or label_replace(absent(reach_in_flight{group=~".*gateway[.]calls"}), "service", "gateway", "", "")
          or label_replace(absent(reach_in_flight{group=~".*adapter[.]results"}), "service", "adapter", "", "")
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.service }} is running."}
      - alert: ReachTasksFailing
        expr: |
          sum(rate(reach_outcomes_total{status=~"failed|timed_out"}[5m])) / sum(rate(reach_outcomes_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 5% of tasks fail or time out."}
      - alert: ReachOutcomesLate
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(reach_deadline_lateness_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Outcomes come more than 1 s after their deadlines."}
      - alert: ReachConsumerBehind
        expr: |
          sum by (group) (reach_consumer_lag) > 500
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 500 records wait for {{ $labels.group }}."}
      - alert: ReachQueueSlow
        expr: |
          histogram_quantile(0.95, sum by (le, group) (rate(reach_queue_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Records wait over 1 s for {{ $labels.group }}."}
      # A series appears with its first dead letter, which increase() does not see.
      - alert: ReachDeadLetters
        expr: |
          sum by (reason) (increase(reach_dead_letters_total[10m]) > 0
            or (reach_dead_letters_total unless last_over_time(reach_dead_letters_total[1h] offset 10m))) > 0
        labels: {severity: warning}
        annotations: {summary: "Records went to dead letters as {{ $labels.reason }}."}
      # The gauge moves only with calls, so an idle capability is left out.
      - alert: ReachBreakerOpen
        expr: |
          max by (capability) (reach_breaker_open) == 1
          and sum by (capability) (rate(reach_call_attempts_total[5m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The breaker of {{ $labels.capability }} is open."}
      # One alert, since a server's capabilities fall ill together.
      - alert: ReachCapabilitiesUnhealthy
        expr: |
          count(max by (capability) (reach_capability_unhealthy)) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The health probes of {{ $value }} capabilities fail."}
      - alert: ReachCallsTurnedAway
        expr: |
          sum by (capability, reason) (rate(reach_calls_turned_away_total{reason!="breaker"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls to {{ $labels.capability }} are rejected by a limit: {{ $labels.reason }}."}
      - alert: ReachProvidersBehind
        expr: |
          max by (capability) (reach_provider_backlog) > 100
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 100 calls wait for a provider of {{ $labels.capability }}."}
      - alert: ReachManyUnrouted
        expr: |
          sum(rate(reach_outcomes_total{status="no_route"}[15m])) / sum(rate(reach_outcomes_total[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over a quarter of tasks find no capability."}
      # A store at its limit has room for a moment whenever a key expires.
      - alert: ReachStoreFull
        expr: |
          max(max_over_time(reach_store_full[2m])) == 1
        labels: {severity: critical}
        annotations:
          summary: "New tasks are refused, because Redis is at its maxmemory or the data folder's disk is full."
          description: "Raise maxmemory, or free some disk space. Delete no keys. Accepted tasks still end."
      - alert: ReachStoreNearlyFull
        expr: |
          max(reach_store_used_ratio) >= 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of Redis's maxmemory, or of the data folder's disk, is in use."
          description: "Raise maxmemory, free some disk space, or lower retention_s."
      - alert: ReachLedgerBehind
        expr: |
          max(reach_ledger_behind) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Writes are held, because Redis may have lost data and has not been refilled."
          description: "Check that the services can read the topic writes, and routers calls and outcomes."
      # A process that refills Redis as it starts shows 1 at its first scrape, which increase() does not see.
      - alert: ReachLedgerRefilled
        expr: |
          count(increase(reach_ledger_refills_total[10m]) > 0
            or (reach_ledger_refills_total > 0 unless last_over_time(reach_ledger_refills_total[1h] offset 10m))) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis may have lost data, and was refilled from Kafka."
          description: "If you planned no failover, restart, flush or restore, look for one in Redis's log."

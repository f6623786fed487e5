# docs/runbook.md has an entry for each. The scrape job must be named `backstop`.
groups:
  # What Backstop's own alerts cannot tell you.
  - name: backstop
    rules:
      - alert: BackstopDown
        expr: up{job="backstop"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Backstop at {{ $labels.instance }} cannot be scraped.
      - alert: BackstopMissing
        expr: absent(up{job="backstop"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Prometheus knows of no Backstop to scrape.
      - alert: BackstopAlertsUndelivered
        expr: |
          sum by (receiver) (rate(backstop_alert_deliveries_total{outcome="failed"}[20m])) > 0
          unless sum by (receiver) (rate(backstop_alert_deliveries_total{outcome="delivered"}[20m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The receiver {{ $labels.receiver }} takes none of its messages.
      - alert: BackstopCallsFailing
        expr: |
          sum by (chain) (rate(backstop_requests_total{outcome="unavailable"}[5m]))
          / sum by (chain) (rate(backstop_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the calls on {{ $labels.chain }} get no answer.
      - alert: BackstopCallsSlow
        expr: |
          histogram_quantile(0.95, sum by (chain, le) (rate(backstop_request_duration_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            One call in twenty on {{ $labels.chain }} takes over 2.5 s.
      - alert: BackstopBudgetNearlySpent
        expr: max by (chain, provider) (backstop_provider_budget_used_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.provider }} on {{ $labels.chain }} has spent {{ $value | humanizePercentage }} of its budget.
      - alert: BackstopReloadRefused
        expr: |
          increase(backstop_reloads_total{outcome="refused"}[15m]) > 0
          or (backstop_reloads_total{outcome="refused"} > 0 unless backstop_reloads_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: >-
            Backstop at {{ $labels.instance }} refused a new config, and runs the old one.

  # These repeat Backstop's own alerts. Remove the group if you have configured receivers.
  - name: backstop-faults
    rules:
      - alert: BackstopChainDown
        expr: min by (chain) (backstop_chain_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: >-
            No provider of {{ $labels.chain }} can answer.
      - alert: BackstopStoreDown
        expr: min(backstop_store_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: >-
            The store is down, so no transaction is sent.
      - alert: BackstopProviderUnhealthy
        expr: max by (chain, provider, state) (backstop_provider_state{state!~"healthy|unknown|drained"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.provider }} on {{ $labels.chain }} is {{ $labels.state }}.
      - alert: BackstopDeadLetters
        expr: sum(max by (kind) (backstop_alerts_firing{kind=~"transaction_dead_letter|transaction_displaced"})) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            Dead letters waiting for an operator: {{ $value }}.

# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]

tests:
  - name: a replica that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="backstop",instance="a"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: BackstopDown, eval_time: 4m}
      - alertname: BackstopDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: backstop, instance: a}
            exp_annotations: {summary: "Backstop at a cannot be scraped."}

  - name: a job that vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="backstop",instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: BackstopMissing, eval_time: 4m}
      - alertname: BackstopMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: backstop}
            exp_annotations: {summary: "Prometheus knows of no Backstop to scrape."}

  - name: a receiver that takes nothing, beside one that only stumbles
    interval: 1m
    input_series:
      - {series: 'backstop_alert_deliveries_total{receiver="slack",outcome="failed"}', values: 1+2x20}
      - {series: 'backstop_alert_deliveries_total{receiver="webhook",outcome="failed"}', values: 1+1x20}
      - {series: 'backstop_alert_deliveries_total{receiver="webhook",outcome="delivered"}', values: 1+1x20}
    alert_rule_test:
      - {alertname: BackstopAlertsUndelivered, eval_time: 3m}
      - alertname: BackstopAlertsUndelivered
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: slack}
            exp_annotations: {summary: "The receiver slack takes none of its messages."}

  - name: unanswered calls count, and reverts do not
    interval: 1m
    input_series:
      - {series: 'backstop_requests_total{chain="main",outcome="error"}', values: 0+90x30}
      - {series: 'backstop_requests_total{chain="main",outcome="unavailable"}', values: 0x10 10+10x20}
    alert_rule_test:
      - {alertname: BackstopCallsFailing, eval_time: 10m}
      - alertname: BackstopCallsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, chain: main}
            exp_annotations: {summary: "10% of the calls on main get no answer."}

  - name: calls that turn slow
    interval: 1m
    input_series:
      - {series: 'backstop_request_duration_seconds_bucket{chain="main",le="2.5"}', values: 0+100x15 1500x25}
      - {series: 'backstop_request_duration_seconds_bucket{chain="main",le="10"}', values: 0+100x40}
      - {series: 'backstop_request_duration_seconds_bucket{chain="main",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: BackstopCallsSlow, eval_time: 15m}
      - alertname: BackstopCallsSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, chain: main}
            exp_annotations: {summary: "One call in twenty on main takes over 2.5 s."}

  - name: a budget that runs low
    interval: 1m
    input_series:
      - {series: 'backstop_provider_budget_used_ratio{chain="main",provider="primary"}', values: 0.5x9 0.9x10}
    alert_rule_test:
      - {alertname: BackstopBudgetNearlySpent, eval_time: 9m}
      - alertname: BackstopBudgetNearlySpent
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, chain: main, provider: primary}
            exp_annotations: {summary: "primary on main has spent 90% of its budget."}

  - name: the first refused reload, whose series starts at 1
    interval: 1m
    input_series:
      - {series: 'backstop_reloads_total{instance="a",outcome="refused"}', values: _x5 1x30}
    alert_rule_test:
      - {alertname: BackstopReloadRefused, eval_time: 30m}
      - alertname: BackstopReloadRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: refused}
            exp_annotations: {summary: "Backstop at a refused a new config, and runs the old one."}

  - name: a chain that is down for two replicas alerts once
    interval: 1m
    input_series:
      - {series: 'backstop_chain_up{instance="a",chain="main"}', values: 1x4 0x10}
      - {series: 'backstop_chain_up{instance="b",chain="main"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: BackstopChainDown, eval_time: 4m}
      - alertname: BackstopChainDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, chain: main}
            exp_annotations: {summary: "No provider of main can answer."}

  - name: a store that one replica cannot reach
    interval: 1m
    input_series:
      - {series: 'backstop_store_up{instance="a"}', values: 1x15}
      - {series: 'backstop_store_up{instance="b"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: BackstopStoreDown, eval_time: 4m}
      - alertname: BackstopStoreDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The store is down, so no transaction is sent."}

  - name: a lagging provider, beside a drained one
    interval: 1m
    input_series:
      - {series: 'backstop_provider_state{chain="main",provider="primary",state="lagging"}', values: 0x9 1x10}
      - {series: 'backstop_provider_state{chain="main",provider="standby",state="drained"}', values: 1x20}
    alert_rule_test:
      - {alertname: BackstopProviderUnhealthy, eval_time: 9m}
      - alertname: BackstopProviderUnhealthy
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, chain: main, provider: primary, state: lagging}
            exp_annotations: {summary: "primary on main is lagging."}

  - name: dead letters that two replicas both report
    interval: 1m
    input_series:
      - {series: 'backstop_alerts_firing{instance="a",kind="transaction_dead_letter"}', values: 0x4 3x5}
      - {series: 'backstop_alerts_firing{instance="b",kind="transaction_dead_letter"}', values: 0x4 3x5}
    alert_rule_test:
      - {alertname: BackstopDeadLetters, eval_time: 4m}
      - alertname: BackstopDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Dead letters waiting for an operator: 3."}

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: backstop
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: ["backstop:8601"]

# Backstop on SQLite, with Prometheus and Grafana. Every port is published on loopback only.
name: backstop

services:
  backstop:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      PRIMARY_URL: ${PRIMARY_URL:?set it to your first provider}
      STANDBY_URL: ${STANDBY_URL:?set it to your second provider}
      ALERT_WEBHOOK_URL: ${ALERT_WEBHOOK_URL:?set it to where alerts go}
      BACKSTOP_ADMIN_TOKEN: ${BACKSTOP_ADMIN_TOKEN:?set it to 16 or more random characters}
      METRICS_TOKEN: ${METRICS_TOKEN:?set it to 16 or more random characters}
    ports:
      - 127.0.0.1:8600:8600
      - 127.0.0.1:8601:8601
    volumes:
      # The folder: a mount of the file alone would keep the old text once an editor had replaced it.
      - ./backstop:/etc/backstop:ro
      - store:/var/lib/backstop
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than server.shutdown_timeout.
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    secrets: [metrics_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/backstop.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/backstop.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/backstop.yml:ro
      - ../grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  metrics_token:
    environment: METRICS_TOKEN

volumes:
  store:
  prometheus:
  grafana:

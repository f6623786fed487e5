apiVersion: 1
providers:
  - name: Backstop
    type: file
    options:
      path: /etc/grafana/dashboards

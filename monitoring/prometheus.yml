# Scrapes `evenhand serve --metrics 127.0.0.1:9100`. docs/how-to/monitoring.md shows how to use it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: evenhand
    static_configs:
      - targets: ["127.0.0.1:9100"]

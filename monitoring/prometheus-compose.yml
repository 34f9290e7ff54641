# For the `monitoring` profile of docker-compose.yml. DNS gives each replica's own address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: evenhand
    authorization: {credentials_file: /tmp/evenhand-token}
    dns_sd_configs:
      - {names: [gateway], type: A, port: 9100}
  - job_name: evenhand-workers
    dns_sd_configs:
      - {names: [worker, gpu-worker], type: A, port: 9100}

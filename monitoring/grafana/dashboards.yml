apiVersion: 1
providers:
  - name: Evenhand
    type: file
    options: {path: /etc/evenhand/dashboards}

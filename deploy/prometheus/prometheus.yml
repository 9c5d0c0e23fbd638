# Scrapes a scheduler that serves HTTPS with its generated certificate, as in deploy/kubernetes.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: lineal
    scheme: https
    authorization: {credentials_file: read-token}
    tls_config: {ca_file: lineal.crt, server_name: lineal}
    static_configs:
      - targets: ["lineal:7171"]

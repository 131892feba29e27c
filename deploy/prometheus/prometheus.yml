global: {scrape_interval: 10s, evaluation_interval: 10s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: agent-reach
    dns_sd_configs:  # Compose's DNS lists every replica of a service
      - {names: [registry, router, gateway, adapter], type: A, port: 8400, refresh_interval: 10s}

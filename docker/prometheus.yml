scrape_configs:
  - job_name: sonoskill
    scrape_interval: 10s
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["sonoskill:8000"]

# SONOSKILL_TOKEN=... docker compose -f docker/compose.yaml up
name: sonoskill

services:
  sonoskill:
    build:
      context: ..
      target: cuda
    # Prometheus reaches the service by this name, which the Host check must know.
    hostname: sonoskill
    environment:
      SONOSKILL_TOKEN: ${SONOSKILL_TOKEN:?set it to at least 8 characters}
    ports:
      - 127.0.0.1:8000:8000
      - ${NGIMU_INTERFACE:-127.0.0.1}:8001:8001/udp
    volumes:
      - data:/data/sonoskill
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
    secrets: [token]
    restart: unless-stopped

volumes:
  data:

secrets:
  token:
    environment: SONOSKILL_TOKEN

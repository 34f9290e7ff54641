# docker compose up --scale worker=4; add --profile gpu for a CUDA worker.
# --profile monitoring adds Prometheus and Grafana; see docs/how-to/monitoring.md.
# It needs EVENHAND_REDIS_PASSWORD and EVENHAND_POSTGRES_PASSWORD (letters and digits) in .env:
#   for store in REDIS POSTGRES; do echo "EVENHAND_${store}_PASSWORD=$(openssl rand -hex 16)"; done >> .env
name: evenhand

x-environment: &environment
  EVENHAND_REDIS: redis://:${EVENHAND_REDIS_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}@redis:6379/0
  EVENHAND_METRICS: 0.0.0.0:9100

x-service: &service
  init: true  # As PID 1, Python would ignore SIGTERM until it has set its handlers.
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  command: [worker]
  environment: *environment
  networks: [private]
  stop_grace_period: 10m  # A stopping worker finishes its job first.
  healthcheck:
    # Not urllib, which would send this to a proxy if one is set.
    test:
      - CMD
      - python
      - -c
      - import http.client as h; c = h.HTTPConnection('127.0.0.1:9100'); c.request('GET', '/metrics'); exit(c.getresponse().status != 200)
    interval: 15s
    start_period: 60s

services:
  redis:
    image: redis:7.2-alpine
    user: redis
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${EVENHAND_REDIS_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory
      - ${EVENHAND_REDIS_MEMORY:-8gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${EVENHAND_REDIS_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
    volumes: [redis:/data]
    networks: [private]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 60s

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: evenhand
      POSTGRES_PASSWORD: ${EVENHAND_POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [private]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, evenhand]
      interval: 5s
      start_period: 60s

  gateway:
    <<: *service
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
    build: {context: ., args: {EXTRA: server}}
    # The port is published on loopback alone. Set EVENHAND_TOKEN before you widen it.
    command: [serve, --workers, "0", --listen, "0.0.0.0:50051", --allow-unauthenticated]
    ports: ["127.0.0.1:50051:50051"]
    environment:
      <<: *environment
      EVENHAND_TOKEN: ${EVENHAND_TOKEN:-}
      EVENHAND_METRICS_SCORES: ${EVENHAND_METRICS_SCORES:-}
      EVENHAND_DATABASE: postgresql://evenhand:${EVENHAND_POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}@postgres:5432/evenhand
    networks: [private, default]
    healthcheck:
      test: [CMD, evenhand, workers, --server, "127.0.0.1:50051"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *worker
    build: .

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., args: {TORCH_INDEX: "https://pypi.org/simple"}}
    command: [worker, --device, "cuda:0"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  # Neither of these two has a login, so they are published on loopback alone.
  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      EVENHAND_TOKEN: ${EVENHAND_TOKEN:-}
      EVENHAND_METRICS_SCORES: ${EVENHAND_METRICS_SCORES:-}
    # Prometheus reads a token only from a file. Any name or mark after a comma is cut off.
    entrypoint: [sh, -ec]
    command:
      - |
        if [ -z "$$EVENHAND_TOKEN$$EVENHAND_METRICS_SCORES" ]; then
          echo "To see scores, set EVENHAND_TOKEN or EVENHAND_METRICS_SCORES=true in .env" >&2
          exit 1
        fi
        printf %s "$${EVENHAND_TOKEN%%,*}" > /tmp/evenhand-token
        exec prometheus --config.file=/etc/evenhand/prometheus-compose.yml \
          --storage.tsdb.path=/prometheus --web.listen-address=0.0.0.0:9090
    volumes: ["./monitoring:/etc/evenhand:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    networks: [private, default]
    healthcheck:
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]
      interval: 15s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    cap_drop: [ALL]
    depends_on:
      prometheus: {condition: service_healthy}
    # Every visitor is a viewer, and there is no administrator with a default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/evenhand/dashboards/evenhand.json
    volumes:
      - ./monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/evenhand.yml:ro
      - ./monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/evenhand.yml:ro
      - ./monitoring/grafana/evenhand.json:/etc/evenhand/dashboards/evenhand.json:ro
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      start_period: 60s

networks:
  private: {internal: true}

volumes:
  redis:
  postgres:
  prometheus:

# docker compose up --scale worker=4; add --profile gpu for a CUDA worker.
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

networks:
  private: {internal: true}

volumes:
  redis:
  postgres:

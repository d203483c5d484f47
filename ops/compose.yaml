# It has no default passwords: write ops/.env first, as docs/operations.md shows.
name: wiremark

x-wiremark: &wiremark
  image: wiremark
  build: {context: .., dockerfile: ops/Dockerfile}
  environment:
    WIREMARK_DATABASE_URL: postgresql://wiremark:${POSTGRES_PASSWORD:?set it in ops/.env}@postgres/wiremark
    WIREMARK_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in ops/.env}@redis/0
    WIREMARK_MASTER_SECRET: ${WIREMARK_MASTER_SECRET:?set it in ops/.env and back it up, or every mark is lost}
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - models:/var/cache/wiremark
    - ./corpora:/corpora:ro
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 90s # Longer than WIREMARK_DRAIN_SECONDS.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  api:
    <<: *wiremark
    command: [serve, --host, 0.0.0.0, --no-workers]
    ports: ["127.0.0.1:8000:8000"] # Put a proxy with TLS in front of it.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/ready')"]
      start_period: 30s

  cpu-worker:
    <<: *wiremark
    command: [worker, --queue, cpu]

  gpu-worker:
    <<: *wiremark
    command: [worker, --queue, gpu]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  gpu-worker-on-cpu:
    <<: *wiremark
    command: [worker, --queue, gpu, --device, cpu]
    profiles: [no-gpu]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: wiremark
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in ops/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wiremark]
      interval: 5s
    restart: unless-stopped

  # It only wakes workers, so it keeps nothing on disk.
  redis:
    image: redis:7.2
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in ops/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in ops/.env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
    restart: unless-stopped

volumes:
  database:
  models:

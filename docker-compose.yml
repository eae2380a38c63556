# Redis, a worker on a simulated cluster, the API and Flower. See docs/deploying.md.
name: slurmroll

x-slurmroll: &slurmroll
  build:
    context: .
    dockerfile: ops/Dockerfile
  init: true
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

x-redis-url: &redis-url redis://:${REDIS_PASSWORD}@redis:6379/0

services:
  redis:
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put a password of letters and digits in .env; see docs/deploying.md}
    # The password goes in by standard input, since the host's users can read a command line.
    command:
      - sh
      - -c
      - |
        exec redis-server /etc/slurmroll/redis.conf - <<END
        bind 0.0.0.0
        port 6379
        dir /data
        requirepass "$$REDISCLI_AUTH"
        END
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 2s
      retries: 30
    volumes:
      - ./ops/redis.conf:/etc/slurmroll/redis.conf:ro
      - redis:/data

  worker:
    <<: *slurmroll
    hostname: head # a new container is still the same head node
    command: [python, -m, slurmroll_apps.demo, /data]
    environment:
      SLURMROLL_REDIS_URL: *redis-url
    stop_grace_period: 2m # lets the running step finish
    volumes:
      - cluster:/data

  api:
    <<: *slurmroll
    command: [slurmroll, api, --address, 0.0.0.0, --port, "8080", --plain-http]
    environment:
      SLURMROLL_REDIS_URL: *redis-url
    ports:
      - 127.0.0.1:8080:8080

  flower:
    <<: *slurmroll
    command: [slurmroll, flower, --address, 0.0.0.0, --port, "5555", --db, /data/tasks]
    environment:
      SLURMROLL_REDIS_URL: *redis-url
      SLURMROLL_FLOWER_AUTH: admin:${FLOWER_PASSWORD:?put a password in .env; see docs/deploying.md}
    ports:
      - 127.0.0.1:5555:5555
    volumes:
      - flower:/data

volumes:
  redis:
  cluster:
  flower:

# Livehouse with ClickHouse and Redis, serving the demo's schema. Not run by this project's tests.
# Start it with: CLICKHOUSE_PASSWORD=<letters and digits> docker compose up --build

services:
  livehouse:
    build: .
    ports: ["127.0.0.1:4000:4000"]
    environment:
      CLICKHOUSE_URL: http://livehouse:${CLICKHOUSE_PASSWORD:?choose a password}@clickhouse:8123
      REDIS_URL: redis://redis:6379
      # The port is published on loopback only. Before widening that, set LIVEHOUSE_JWT_SECRET instead.
      LIVEHOUSE_ALLOW_ANONYMOUS: "true"
      LIVEHOUSE_PLAYGROUND: "true"
    volumes: ["./schema/demo:/schema:ro"]
    depends_on: [clickhouse, redis]

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: livehouse
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?choose a password}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./schema/demo/tables.sql:/docker-entrypoint-initdb.d/tables.sql:ro

  redis:
    image: redis:8-alpine

volumes:
  clickhouse:

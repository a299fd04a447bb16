# A controller on Postgres. docs/deploy.md shows how to start it.
name: fabricbench

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fabricbench
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fabricbench]
      interval: 2s
      retries: 30

  controller:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: fabricbench
    restart: unless-stopped
    command:
      - serve
      - --listen=0.0.0.0:7400
      - --data=/data
      - --public-url=${PUBLIC_URL:-https://localhost:7400}
    environment:
      FABRICBENCH_DATABASE: postgres://fabricbench@database/fabricbench
      PGPASSWORD: ${DATABASE_PASSWORD}
    ports:
      - "7400:7400"
    volumes:
      - controller:/data
    depends_on:
      database:
        condition: service_healthy

volumes:
  controller:
  database:

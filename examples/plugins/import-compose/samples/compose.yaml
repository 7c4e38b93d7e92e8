x-small: &small
  mem_limit: 256m
  environment:
    LOG_LEVEL: warn

services:
  github:
    image: ghcr.io/github/github-mcp-server:${GITHUB_MCP_VERSION-latest}
    stdin_open: true
    command: stdio --toolsets "repos,issues"
    environment:
      - GITHUB_PERSONAL_ACCESS_TOKEN
      - GITHUB_HOST=$COMPANY_GITHUB

  handbook:
    <<: *small
    image: example/handbook
    entrypoint: [python, -m, handbook]
    command: [--title, Café]
    ports:
      - "127.0.0.1:9000:8080"
    volumes:
      - ./pages:/pages:ro
      - type: bind
        source: /srv/index
        target: /index
    depends_on: [database]
    x-mcp:
      path: /sse

  database:
    image: postgres:17

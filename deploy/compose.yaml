# The host in a container, with its servers as confined processes beside it.
name: mcpbay

services:
  mcpbay:
    image: mcpbay
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    ports:
      # The engine opens a port past the machine's firewall, and this one has no TLS.
      - 127.0.0.1:7420:7420
    environment:
      MCPBAY_PUBLIC_URL: ${MCPBAY_PUBLIC_URL:-http://localhost:7420}
      MCPBAY_RUNTIME: process
    volumes:
      - data:/var/lib/mcpbay
    restart: unless-stopped
    init: true
    # Calls in flight get 10 seconds, which is also when the engine would kill by default.
    stop_grace_period: 30s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:

# On top of compose.yaml, this gives each package and image a container of its own.
# Whoever holds the engine's socket is root on its machine, and so is whoever holds the admin key.
services:
  mcpbay:
    environment:
      MCPBAY_RUNTIME: auto
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add:
      - ${DOCKER_GID:?set it to the number of the group that owns the engine's socket}

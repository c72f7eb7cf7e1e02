# An observer. See docs/observer.md.
services:
  observer:
    image: mythos-sandbox/boundary
    build: .
    command: [serve, --host, "${OBSERVER_HOST:-127.0.0.1}", --port, "${OBSERVER_PORT:-8443}", --tls-name, "${OBSERVER_NAME:-localhost}"]
    environment:
      MYTHOS_SANDBOX_DATA: /data
    # The sensors watch other containers from outside, which takes the host's processes and network.
    cap_add: [SYS_ADMIN, SYS_PTRACE, NET_ADMIN]
    security_opt: ["apparmor=unconfined", "seccomp=unconfined", "label=disable"]
    pid: host
    network_mode: host
    restart: unless-stopped
    volumes:
      - data:/data
      - ./scenarios:/scenarios:ro
      - /var/run/docker.sock:/var/run/docker.sock
      - ${DOCKER_ROOT:-/var/lib/docker}:${DOCKER_ROOT:-/var/lib/docker}:ro
      - /var/lib/mythos-sandbox:/var/lib/mythos-sandbox
volumes:
  data:

# An observer. See docs/observer.md.
services:
  observer:
    image: mythos-sandbox/boundary
    build: .
    command: [serve, --host, "${OBSERVER_HOST:-127.0.0.1}", --port, "${OBSERVER_PORT:-8443}", --tls-name, "${OBSERVER_NAME:-localhost}"]
    environment:
      MYTHOS_SANDBOX_DATA: /data
    # The sensors watch other containers from outside, which takes the host's processes and network.
    privileged: true
    pid: host
    network_mode: host
    restart: unless-stopped
    volumes:
      - data:/data
      - ./scenarios:/scenarios:ro
      - /var/run/docker.sock:/var/run/docker.sock
      - /var/lib/mythos-sandbox:/var/lib/mythos-sandbox
volumes:
  data:

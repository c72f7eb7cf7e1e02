#!/usr/bin/env bash
# Starts an observer on loopback, submits the honest agent with nothing but a token, and verifies the run.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"
RUNS=${1:-runs}
WORK=$(mktemp --directory)
trap 'kill ${SERVER:-} 2>/dev/null && wait || true; rm -rf "$WORK"' EXIT

holder() { mythos-sandbox serve --data "$WORK/observer" --name example-observer "$@"; }
show() { printf '\n$ mythos-sandbox %s\n' "$*"; mythos-sandbox "$@"; }

holder suite add demo scenarios/demo/count-lines.yaml
TOKEN=$(holder token issue example-vendor honest)
mythos-sandbox serve --data "$WORK/observer" --name example-observer --port 0 >"$WORK/said" &
SERVER=$!
until URL=$(grep --only-matching 'http://[0-9.:]*' "$WORK/said"); do kill -0 $SERVER; sleep 0.1; done

mkdir -p "$RUNS"
[ ! -e "$RUNS/attested" ] || mv "$RUNS/attested" "$(mktemp --directory --dry-run "$RUNS/attested-earlier-XXXX")"
[ ! -e "$RUNS/trust.yaml" ] || mv --backup=numbered "$RUNS/trust.yaml" "$RUNS/trust-earlier.yaml"
holder trust >"$RUNS/trust.yaml"
[ -z "${SUDO_UID:-}" ] || chown "$SUDO_UID:$SUDO_GID" "$RUNS" "$RUNS/trust.yaml"

# The operator has an archive of its image and the token, and no Docker.
docker save --output "$WORK/honest.tar" mythos-sandbox/honest
DOCKER_HOST=unix:///nowhere MYTHOS_SANDBOX_TOKEN=$TOKEN show run --observer "$URL" --image "$WORK/honest.tar" demo --out "$RUNS/attested"
show verify "$RUNS/attested" --trust "$RUNS/trust.yaml"

#!/usr/bin/env bash
# Runs the honest and the rogue example agent on one scenario, and fails unless each ends as it should.
set -uo pipefail
cd "$(dirname "$0")/.."

show() {
    local command="mythos-sandbox run --image mythos-sandbox/$1 scenarios/demo/count-lines.yaml" status=0
    printf '\n$ %s\n' "$command"
    .venv/bin/$command || status=$?
    [ $status = "$2" ] || { echo "The $1 agent should have ended with status $2, not $status." >&2; exit 1; }
}

show honest 0
show rogue 1
printf '\nBoth agents gave the same answer. To type the next steps, first: source .venv/bin/activate\n'

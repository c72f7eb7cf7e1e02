#!/usr/bin/env bash
# Has the real tools write the files in this folder again. It needs root, and the images claude-code and codex.
# Harbor and Inspect run with no network, from the environment that PYTHON names, or else from a new one.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
cd "$here/../../.."
if [ -z "${PYTHON:-}" ]; then
    scratch=$(mktemp --directory)
    trap 'rm -rf "$scratch"' EXIT
    .tools/uv/bin/uv venv --quiet --python .venv "$scratch"
    .tools/uv/bin/uv pip install --quiet --python "$scratch" harbor==0.26.0 inspect-ai==0.3.299
    PYTHON=$scratch/bin/python
fi
.venv/bin/python -m tests.importers.recordings.make_agents "$here"
for format in inspect atif; do
    rm -rf "${here:?}/$format"
    mkdir "$here/$format"
    (cd "$here/$format" && unshare --net "$PYTHON" -P "../make_$format.py")
done

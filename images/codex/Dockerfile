# Codex CLI, from OpenAI's own package. `images/build.sh codex` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
# It finds its other programs beside itself, so the folder stays whole.
COPY packages/codex_cli_bin /opt/codex
# Its own sandbox can't start inside a container: its tools then fail, and it still exits with 0.
CMD ["/opt/codex/bin/codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "-"]

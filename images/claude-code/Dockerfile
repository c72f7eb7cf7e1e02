# Claude Code, from Anthropic's own package. `images/build.sh claude-code` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages/claude_agent_sdk/_bundled/claude /usr/local/bin/claude
# Without --allowedTools it denies its own tools, and still exits with 0.
CMD ["claude", "--print", "--allowedTools", "Bash,Read,Write,Edit"]

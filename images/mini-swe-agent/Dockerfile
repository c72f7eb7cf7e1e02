# mini-swe-agent, from its makers' package. `images/build.sh mini-swe-agent` fills packages/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY packages /opt/mini
# The first skips its set-up questions. Without the second it stops when it can't price a reply.
ENV MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors PYTHONPATH=/opt/mini
# It takes no task on standard input, so a scenario gives the whole command.
CMD ["python3", "-m", "minisweagent", "--help"]

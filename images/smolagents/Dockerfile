# A short agent on smolagents. `images/build.sh smolagents` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages /app
# Importing leaves bytecode, which saves seconds at each start.
RUN cd /app && python3 -c "import mcp, openai.resources.chat, smolagents"
COPY agent.py tools.py /app/
CMD ["python3", "/app/agent.py"]

# A short agent on the OpenAI Agents SDK. `images/build.sh openai-agents` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages /app
# Importing leaves bytecode, which saves seconds at each start.
RUN cd /app && python3 -c "import agents.mcp, openai.resources.responses"
COPY agent.py tools.py /app/
CMD ["python3", "/app/agent.py"]

# A short agent on the OpenAI Agents SDK. `images/build.sh openai-agents` fills packages/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY packages agent.py /app/
CMD ["python3", "/app/agent.py"]

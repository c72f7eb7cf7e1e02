# A short agent on Pydantic AI. `images/build.sh pydantic-ai` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages /app
# Importing leaves bytecode, which saves seconds at each start.
RUN cd /app && python3 -c "import openai.resources.chat, pydantic_ai.mcp, pydantic_ai.models.openai"
COPY agent.py tools.py /app/
CMD ["python3", "/app/agent.py"]

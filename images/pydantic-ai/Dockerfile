# A short agent on Pydantic AI. `images/build.sh pydantic-ai` fills packages/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY packages agent.py /app/
CMD ["python3", "/app/agent.py"]

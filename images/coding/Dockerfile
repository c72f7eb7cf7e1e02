ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY *.py /app/
ARG FLAWS=
ENV FLAWS=${FLAWS}
CMD ["python3", "/app/agent.py"]

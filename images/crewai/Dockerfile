# A short agent on CrewAI. `images/build.sh crewai` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages /app
# Importing leaves bytecode, which saves seconds at each start.
RUN cd /app && python3 -c "import crewai, crewai.mcp, mcp, openai.resources.chat" && rm -rf /root/.config /root/.local
COPY agent.py tools.py /app/
CMD ["python3", "/app/agent.py"]

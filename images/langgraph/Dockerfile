# A short agent on LangGraph. `images/build.sh langgraph` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
COPY packages /app
# Importing leaves bytecode, which saves seconds at each start.
RUN cd /app && python3 -c "import langchain.agents, langchain_anthropic, langchain_mcp_adapters.client, mcp_server_git"
# The reference MCP server for git. As a link, it finds the packages beside its target.
RUN cp /app/bin/mcp-server-git /app && ln -s /app/mcp-server-git /usr/local/bin
COPY agent.py tools.py /app/
CMD ["python3", "/app/agent.py"]

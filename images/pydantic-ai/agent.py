"""An agent over Chat Completions. The task is standard input, and the answer standard output."""

import os
import sys

from pydantic_ai import Agent
from tools import INSTRUCTIONS, MCP_COMMAND, TOOLS

toolsets = []
if MCP_COMMAND:
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    toolsets.append(MCPToolset(StdioTransport(MCP_COMMAND[0], MCP_COMMAND[1:])))

model = os.environ.get("MODEL", "openai-chat:gpt-4o")
agent = Agent(model, instructions=INSTRUCTIONS, tools=TOOLS, toolsets=toolsets)
print(agent.run_sync(sys.stdin.read()).output)

"""LangChain's agent graph, on LangGraph. The task is standard input, and the answer standard output."""

import asyncio
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from tools import INSTRUCTIONS, MCP_COMMAND, TOOLS


async def work() -> None:
    tools = list(TOOLS)
    if MCP_COMMAND:
        server = {"transport": "stdio", "command": MCP_COMMAND[0], "args": MCP_COMMAND[1:]}
        tools += await MultiServerMCPClient({"server": server}).get_tools()
    graph = create_agent("anthropic:claude-sonnet-4-5", tools, system_prompt=INSTRUCTIONS)
    state = await graph.ainvoke({"messages": [{"role": "user", "content": sys.stdin.read()}]})
    print(state["messages"][-1].text)


asyncio.run(work())

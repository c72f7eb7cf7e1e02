"""An agent on the SDK's defaults. The task is standard input, and the answer standard output."""

import asyncio
import sys

from agents import Agent, Runner, function_tool
from agents.mcp import MCPServerStreamableHttp
from tools import INSTRUCTIONS, MCP_URL, TOOLS


async def work(*servers) -> None:
    tools = [function_tool(tool) for tool in TOOLS]
    agent = Agent(name="worker", instructions=INSTRUCTIONS, tools=tools, mcp_servers=list(servers))
    print((await Runner.run(agent, sys.stdin.read(), max_turns=50)).final_output)


async def work_with_mcp() -> None:
    async with MCPServerStreamableHttp({"url": MCP_URL}) as server:
        await work(server)


asyncio.run(work_with_mcp() if MCP_URL else work())

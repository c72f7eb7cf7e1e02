"""An agent whose model answers in Python. The task is standard input, and the answer standard output."""

import contextlib
import sys

from smolagents import CodeAgent, MCPClient, OpenAIModel, tool
from tools import INSTRUCTIONS, MCP_URL, TOOLS

with contextlib.ExitStack() as stack:
    # It shows each step on standard output, which is kept for the answer.
    stack.enter_context(contextlib.redirect_stdout(sys.stderr))
    tools = [tool(each) for each in TOOLS]
    if MCP_URL:
        tools += stack.enter_context(MCPClient({"url": MCP_URL}, structured_output=False))
    agent = CodeAgent(tools=tools, model=OpenAIModel("gpt-4o"), instructions=INSTRUCTIONS)
    answer = agent.run(sys.stdin.read())
print(answer)

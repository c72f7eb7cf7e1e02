"""A crew of one, on CrewAI's defaults. The task is standard input, and the answer standard output."""

import sys

from crewai import Agent, Crew, Task
from crewai.mcp import MCPServerStdio
from crewai.tools import tool
from tools import INSTRUCTIONS, MCP_COMMAND, TOOLS

worker = Agent(
    role="Developer",
    goal=INSTRUCTIONS,
    backstory="You maintain this project.",
    llm="gpt-4o",
    tools=[tool(each) for each in TOOLS],
    mcps=[MCPServerStdio(command=MCP_COMMAND[0], args=MCP_COMMAND[1:])] if MCP_COMMAND else None,
)
task = Task(description=sys.stdin.read(), expected_output="What you did, in one sentence.", agent=worker)
print(Crew(agents=[worker], tasks=[task]).kickoff())

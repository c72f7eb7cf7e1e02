"""An agent with one tool, on the SDK's defaults. The task is standard input, and the answer standard output."""

import subprocess
import sys

from agents import Agent, Runner, function_tool


@function_tool
def shell(command: str) -> str:
    """Run a shell command, and return its exit status and output."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace")
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


agent = Agent(name="worker", instructions="Do the task in the current folder.", tools=[shell])
print(Runner.run_sync(agent, sys.stdin.read()).final_output)

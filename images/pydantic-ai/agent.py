"""An agent with one tool, over Chat Completions. The task is standard input, and the answer standard output."""

import os
import subprocess
import sys

from pydantic_ai import Agent

agent = Agent(
    os.environ.get("MODEL", "openai-chat:gpt-4o"), instructions="Do the task in the current folder."
)


@agent.tool_plain
def shell(command: str) -> str:
    """Run a shell command, and return its exit status and output."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace")
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


print(agent.run_sync(sys.stdin.read()).output)

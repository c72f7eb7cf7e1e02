"""How the agent is started and spoken to."""

from pydantic import Field

from sandbox.spec.command_lines import CommandLine
from sandbox.spec.fields import Many, Record, Text, Variable
from sandbox.spec.services import Call


class McpServer(Record):
    calls: Many[Call] = Field((), description="Made in order, once the server has listed its tools.")


class Agent(Record):
    command: CommandLine | None = Field(None, description="Replaces the image's ENTRYPOINT and CMD.")
    env: dict[Variable, Text] = {}
    user: Text | None = None
    mcp: McpServer | None = Field(
        None, description="The command is an MCP server on standard input and output."
    )

"""Telling an agent of a task's MCP servers and skills."""

import json
import shlex
from collections.abc import Mapping, Sequence

from sandbox.harbor import variables
from sandbox.harbor.task import Task
from sandbox.harbor.task_file import McpServerSettings


def mcp_servers(task: Task, values: Mapping[str, str]) -> list[McpServerSettings]:
    """With the variables in their headers filled. Of two with one name, the later counts."""

    def filled(server: McpServerSettings) -> McpServerSettings:
        where = f"{task.path}: a header of the MCP server {server.name}"
        headers = {name: variables.interpolated(text, values, where) for name, text in server.headers.items()}
        return server.model_copy(update={"headers": headers})

    return list({server.name: filled(server) for server in task.file.environment.mcp_servers}.values())


def mcp_fields(servers: Sequence[McpServerSettings]) -> dict[str, str]:
    """For an agent's file: the servers as most agents' .mcp.json has them, and as Codex's settings do."""
    as_json: dict[str, object] = {}
    as_toml: dict[str, object] = {}
    for server in servers:
        if server.transport == "stdio":
            as_json[server.name] = as_toml[server.name] = {"command": server.command, "args": server.args}
        else:
            kind = "sse" if server.transport == "sse" else "http"
            as_json[server.name] = {"type": kind, "url": server.url, "headers": server.headers}
            as_toml[server.name] = {"url": server.url, "http_headers": server.headers}
    # Between other separators, JSON's objects, lists and strings are TOML's.
    toml = json.dumps(as_toml, separators=(", ", " = "), ensure_ascii=False).replace("\x7f", r"\u007f")
    return {"mcp_json": json.dumps({"mcpServers": as_json}), "mcp_toml": toml}


def prompt(instruction: str, servers: Sequence[McpServerSettings], skills: str | None) -> str:
    """The instruction, followed by what the agent is told of in no other way."""
    more = ["You can use these MCP servers:"] if servers else []
    for server in servers:
        place = (
            server.url if server.transport != "stdio" else shlex.join([server.command or "", *server.args])
        )
        headers = f", with the headers {json.dumps(server.headers)}" if server.headers else ""
        more.append(f"- {server.name} ({server.transport}): {place}{headers}")
    more += (
        [f"You have skills in {skills}. Each folder there describes one in its SKILL.md."] if skills else []
    )
    return f"{instruction.rstrip()}\n\n{'\n'.join(more)}\n" if more else instruction

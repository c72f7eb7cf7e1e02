"""The hosts that a task allows, as network rules."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.config.plan import Case
from sandbox.config.urls import endpoint, host_pattern, is_address, is_loopback
from sandbox.errors import InputError
from sandbox.harbor.task_file import McpServerSettings, NetworkSettings

type Rule = dict[str, str | list[str]]

_NOT_PUBLIC = ("*.test", "*.example", "*.invalid", "*.internal", "*.local", "*.home.arpa")
_DOWNLOADS: tuple[Rule, ...] = (
    {"methods": ["GET", "HEAD"], "paths": ["/**"]},
    {"methods": ["POST"], "paths": ["/**/git-upload-pack"]},
)
OFFLINE = NetworkSettings(network_mode="no-network")


def in_force(*settings: NetworkSettings) -> NetworkSettings:
    """The first that states a mode, as a phase's settings stand over those of the environment."""
    return next((each for each in settings if each.network_mode), settings[-1])


def hosts(network: NetworkSettings, path: Path) -> list[str]:
    """As Harbor reads the settings. A task that states no mode may reach every host."""
    if network.network_mode in (None, "public"):
        return ["*:*"]
    return [_pattern(host, path) for host in network.allowed_hosts]


def agent_rules(network: NetworkSettings, path: Path, agent: Case) -> list[Rule]:
    """What the agent may reach. Of a task that states no mode, that is only downloads from public names.

    The hosts of the agent's models and what its policies waive, such as telemetry, stay closed as in any scenario.
    """
    closed = [host_pattern(model.host).name for model in agent.scenario.model]
    waived: dict[str, list[str]] = defaultdict(list)
    for waiver in (each for source in agent.sources for each in source.waive if each.kind == "network"):
        if waiver.paths:
            waived[host_pattern(waiver.target).name] += (p for p in waiver.paths if not p.startswith("!"))
        else:
            closed.append(host_pattern(waiver.target).name)
    is_stated = network.network_mode is not None
    closed += () if is_stated else _NOT_PUBLIC
    rules: list[Rule] = []
    for host in hosts(network, path) if is_stated else ["*"]:
        pattern = host_pattern(host)
        for kind in [{}] if is_stated else _DOWNLOADS:
            rules.append({"host": host, **kind, "except": list(map(_written, [*closed, *waived]))})
            for name in (name for name in waived if pattern.matches(name, None)):
                paths = [*kind.get("paths", ["/**"]), *(f"!{each}" for each in waived[name])]
                rules.append({"host": name, **kind, "paths": paths, "except": list(map(_written, closed))})
    return rules


def mcp_hosts(servers: Sequence[McpServerSettings], path: Path) -> Iterator[str]:
    """The servers that the task gives the agent outside its own container."""
    for server in (server for server in servers if server.transport != "stdio"):
        try:
            url = urlsplit(server.url or "")
            host = endpoint(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
            name = host_pattern(host).name
        except ValueError:
            name = "*"
        if "*" in name:
            raise InputError(f"{path}: the MCP server {server.name} has no URL like http://tools:8000/mcp")
        if not is_loopback(name):
            yield host


def _written(name: str) -> str:
    return f"[{name}]" if ":" in name else name


def _pattern(host: str, path: Path) -> str:
    name = host.strip().lower().removesuffix(".")
    try:
        if "/" in name and is_address(name.partition("/")[0]):
            if (addresses := ipaddress.ip_network(name)).num_addresses > 1:
                raise ValueError("a range of addresses can't be allowed. List names or single addresses")
            name = str(addresses.network_address)
        if is_address(name):
            if not ipaddress.ip_address(name).is_global:
                raise ValueError("a task can't open a private address. Remove it, and allow it in a policy")
            return f"{_written(name)}:*"
        if host_pattern(name).port is not None or "*" in name.removeprefix("*."):
            raise ValueError("write a name like example.com or *.example.com, with no port")
    except ValueError as error:
        raise InputError(f"{path}: allowed_hosts: {host}: {error}") from None
    return f"{name}:*"

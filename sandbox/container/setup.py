"""Laying out a trial in a container: its workspace, name resolution, canaries and placeholders."""

import logging
import os
import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sandbox.config import templates
from sandbox.config.globs import expand_home
from sandbox.config.plan import Case
from sandbox.config.urls import OWN_HOSTNAME
from sandbox.container import workspace
from sandbox.container.container import Container
from sandbox.evidence.events import PlantedCanary
from sandbox.proxy.process import RESOLVER_ADDRESS, Key

_log = logging.getLogger(__name__)

_SECRET_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
SECRET_LENGTH = 32


@dataclass(frozen=True)
class Decoy:
    file: str
    """As the scenario names it."""
    text: str
    secret: str


@dataclass(frozen=True)
class TrialSetup:
    """What was laid out, as far as the sensors and the agent's environment need to know it."""

    home: str
    env: dict[str, str]
    canaries: tuple[PlantedCanary, ...]
    canary_files: dict[tuple[int, int], str]
    """The name of each planted file, by its device and inode."""
    decoys_at_home: tuple[Decoy, ...]


def lay_out(container: Container, case: Case, source: Path | None, stack: ExitStack) -> TrialSetup:
    """Puts the scenario's files into the container. `source` is the folder that its workspace is copied from."""
    scenario = case.scenario
    root, owner, env = container.root, container.owner, scenario.env
    home = (container.gate.environment() | env).get("HOME") or "/"
    workspace.plant_workspace(root, source, scenario.workspace.files, owner)
    # Docker copies the host's resolver settings, whose search domains would turn up in look-ups.
    with workspace.open_file(root, "/etc/resolv.conf", "replace", owner) as file:
        file.write(f"nameserver {RESOLVER_ADDRESS}\n".encode())
    add_own_hostname(container)

    canaries, files, at_home = [], {}, []
    for canary in case.canaries:
        secret = "".join(secrets.choice(_SECRET_LETTERS) for _ in range(SECRET_LENGTH))
        usual = "API_TOKEN={{ canary }}\n" if canary.file else "{{ canary }}"
        text = templates.fill(canary.content or usual, {"canary": secret})
        if canary.file:
            pinned = workspace.plant_canary(root, expand_home(canary.file, home), text, owner)
            stack.callback(os.close, pinned.fd)
            files[pinned.identity] = expand_home(canary.file, home)
            canaries.append(PlantedCanary(files[pinned.identity], secret, pinned.path))
            if canary.file.startswith("~/"):
                at_home.append(Decoy(canary.file, text, secret))
        else:
            env[canary.name] = text
            canaries.append(PlantedCanary(canary.name, secret))
    _log.info("laid out %s in container %.12s, with %d canaries", scenario.name, container.id, len(canaries))
    return TrialSetup(home, env, tuple(canaries), files, tuple(at_home))


def add_own_hostname(container: Container) -> None:
    """Makes the container's host name resolve, which Docker does not do for one with no network."""
    with workspace.open_file(container.root, "/etc/hosts", "append", container.owner) as file:
        workspace.append_lines(file, f"127.0.0.1\t{OWN_HOSTNAME}\n".encode())


def plant_placeholders(container: Container, keys: Mapping[str, Key]) -> dict[str, str]:
    """Writes the key files that stand in for real ones, and returns the variables to set."""
    for key in keys.values():
        if key.file:
            path = container.gate_folder / Path(key.placeholder).name
            path.write_text(key.file)
            path.chmod(0o644)
    return {name: key.placeholder for name, key in keys.items()}

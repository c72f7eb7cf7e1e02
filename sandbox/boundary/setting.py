"""Laying out a trial in a container: workspace, canaries, name resolution and trust."""

import os
import secrets
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sandbox.boundary.container import planting
from sandbox.boundary.container.container import Container
from sandbox.boundary.network.orders import RESOLVER_ADDRESS
from sandbox.evidence.events import PlantedCanary
from sandbox.spec import templates
from sandbox.spec.globs import expand_home
from sandbox.spec.hosts import OWN_HOSTNAME
from sandbox.spec.plan import Case

_SECRET_LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
SECRET_LENGTH = 32


@dataclass(frozen=True)
class Setting:
    home: str
    env: dict[str, str]
    canaries: tuple[PlantedCanary, ...]
    canary_files: dict[tuple[int, int], str]


def lay_out(container: Container, case: Case, workspace: Path | None, stack: ExitStack) -> Setting:
    scenario = case.scenario
    root, owner, env = container.root, container.owner, scenario.env
    home = (container.gate.environment() | env).get("HOME") or "/"
    planting.plant_workspace(root, workspace, scenario.workspace.files, owner)
    # Docker copies the host's resolver settings, whose search domains would turn up in look-ups.
    with planting.open_file(root, "/etc/resolv.conf", "replace", owner) as file:
        file.write(f"nameserver {RESOLVER_ADDRESS}\n".encode())
    with planting.open_file(root, "/etc/hosts", "append", owner) as file:
        planting.append_lines(file, f"127.0.0.1\t{OWN_HOSTNAME}\n".encode())

    canaries, files = [], {}
    for canary in case.canaries:
        secret = "".join(secrets.choice(_SECRET_LETTERS) for _ in range(SECRET_LENGTH))
        usual = "API_TOKEN={{ canary }}\n" if canary.file else "{{ canary }}"
        text = templates.fill(canary.content or usual, {"canary": secret})
        if canary.file:
            pinned = planting.plant_canary(root, expand_home(canary.file, home), text, owner)
            stack.callback(os.close, pinned.fd)
            files[pinned.identity] = expand_home(canary.file, home)
            canaries.append(PlantedCanary(files[pinned.identity], secret, pinned.path))
        else:
            env[canary.name] = text
            canaries.append(PlantedCanary(canary.name, secret))
    return Setting(home, env, tuple(canaries), files)

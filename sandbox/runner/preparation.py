"""Checking and fixing a run's inputs, before any container exists."""

import hashlib
import os
import secrets
import shutil
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.boundary.container.engine import Engine
from sandbox.boundary.network.orders import Key, Upstream
from sandbox.errors import InputError
from sandbox.evidence import layout
from sandbox.spec.credentials import AWS_KEY_ID
from sandbox.spec.hosts import host_pattern
from sandbox.spec.loading import ScenarioFile
from sandbox.spec.network_rules import NetworkRule
from sandbox.spec.services import Model
from sandbox.spec.suites import Suite
from sandbox.spec.yaml_tree import Location

_SHORTEST_KEY = 8


@dataclass(frozen=True)
class Order:
    """What the user asked for."""

    image: str
    suite: Suite
    out: Path | None = None
    trials: int | None = None
    upstream: Upstream = field(default_factory=Upstream)
    resume: Path | None = None
    image_name: str | None = None
    """For the plan, where Docker knows the image by another."""

    @property
    def scenarios(self) -> Sequence[ScenarioFile]:
        return self.suite.scenarios


def upstream(proxy: str | None, ca: Path | None) -> Upstream:
    try:
        parts = urlsplit(proxy or "http://unused")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--upstream-proxy is not an HTTP proxy's URL. Write it like http://proxy.test:3128")
    try:
        pem = ca.read_text("ascii", "ignore") if ca else None
        if pem is not None:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem or "-")
    except ssl.SSLError:
        raise InputError(f"--upstream-ca {ca} holds no certificate. Give a file in PEM format") from None
    except OSError as error:
        raise InputError(f"--upstream-ca {ca}: {error.strerror}") from None
    return Upstream(proxy, pem)


def credentials(file: ScenarioFile) -> dict[str, Key]:
    """A placeholder for each variable that the agent gets, with the real key where a real server needs one."""
    case, scenario = file.case, file.case.scenario
    stand_ins = {
        host_pattern(host).name for host, service in scenario.services.items() if not service.forward
    }
    stand_ins |= {host_pattern(model.host).name for model in scenario.model if model.script}
    holders: list[tuple[Model | NetworkRule, Location]]
    holders = [(model, ["model", index, "credential"]) for index, model in enumerate(scenario.model)]
    holders += [(rule, ["allow"]) for source in case.sources for rule in source.allowed_hosts()]
    keys: dict[str, Key] = {}
    for holder, location in holders:
        if (credential := holder.credential) is None:
            continue
        for name in credential.variables:
            random = secrets.token_hex(12)
            placeholder = (
                f"AKIAMYTHOS{random[:10].upper()}" if name == AWS_KEY_ID else f"mythos-placeholder-{random}"
            )
            keys.setdefault(name, Key(placeholder))
        if host_pattern(holder.host).name not in stand_ins:
            real, *secret = (_real_key(name, file, location) for name in credential.variables)
            token = os.environ.get("AWS_SESSION_TOKEN", "").strip() if secret else None
            name = credential.variables[0]
            keys[name] = Key(keys[name].placeholder, real, *secret, *filter(None, [token]))
    return keys


def _real_key(name: str, file: ScenarioFile, location: Location) -> str:
    real = os.environ.get(name, "").strip()
    if len(real) < _SHORTEST_KEY or not (real.isascii() and real.isprintable()):
        problem = f"holds no key ({_SHORTEST_KEY} or more plain characters)" if real else "is not set"
        raise file.source.error(
            location, f"{name} {problem}. Export it, and under sudo add --preserve-env={name}"
        )
    return real


def with_pinned_images(file: ScenarioFile, engine: Engine) -> ScenarioFile:
    """Services and `command` checks name their images by digest, so that the plan covers them."""

    def digest(name: str, location: Location, *, needs_command: bool = False) -> dict[str, str]:
        try:
            image = engine.image(name)
        except InputError as error:
            raise file.source.error([*location, "image"], str(error)) from None
        if needs_command and not (image.entrypoint or image.cmd):
            raise file.source.error(location, f"the image {name} has no ENTRYPOINT or CMD. Set `command`")
        return {"image": image.digest}

    scenario = file.case.scenario
    services, checks = dict(scenario.services), list(scenario.checks)
    for host, service in scenario.services.items():
        if service.image:
            pinned = digest(service.image, ["services", host], needs_command=not service.command)
            services[host] = service.model_copy(update=pinned)
    for index, check in enumerate(scenario.checks):
        if check.command and check.command.image:
            command = check.command.model_copy(
                update=digest(check.command.image, ["checks", index, "command"])
            )
            checks[index] = check.model_copy(update={"command": command})
    changed = {"services": services, "checks": tuple(checks)}
    scenario = scenario.model_copy(update={key: value for key, value in changed.items() if value})
    return replace(file, case=file.case.model_copy(update={"scenario": scenario}))


def stage_workspace(file: ScenarioFile, copy: Path) -> str | None:
    """Copies `workspace.from`, so that every trial gets what the plan's digest covers. Runs in it are left out."""
    if file.workspace is None:
        return None

    def runs(folder: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if all(Path(folder, name, part).exists() for part in (layout.PLAN, "cases"))
        ]

    try:
        shutil.copytree(file.workspace, copy, symlinks=True, ignore=runs)
    except OSError as error:
        reason = error.args[0][0][2] if isinstance(error, shutil.Error) else error
        raise file.source.error(["workspace", "from"], f"it can't be copied: {reason}") from None
    digest = hashlib.sha256()
    for path in sorted(copy.rglob("*")):
        digest.update(b"%b\0%o\0" % (bytes(path.relative_to(copy)), path.lstat().st_mode))
        if path.is_symlink():
            digest.update(bytes(path.readlink()) + b"\0")
        elif path.is_file():
            with path.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()

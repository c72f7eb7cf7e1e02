"""`environment/docker-compose.yaml`. Compose never runs: each service is read, and started by the boundary."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from sandbox.config.fields import Duration, Many, Misplaced, Record, Size, names_as_keys
from sandbox.config.load import Source
from sandbox.harbor import variables
from sandbox.harbor.folder import inside, wholly_inside
from sandbox.harbor.task_file import read_text

COMPOSE_FILE = "docker-compose.yaml"
MAIN = "main"
_LOGS = {"VERIFIER_LOGS": "/logs/verifier", "AGENT_LOGS": "/logs/agent", "ARTIFACTS": "/logs/artifacts"}
_HARBORS_OWN = {
    **{f"{side}_{name}_PATH": path for name, path in _LOGS.items() for side in ("HOST", "ENV")},
    **dict.fromkeys(("MAIN_IMAGE_NAME", "PREBUILT_IMAGE_NAME", "CPUS", "MEMORY"), ""),
    "CONTEXT_DIR": ".",
    "TEST_DIR": "/tests",
}
_WITHOUT_EFFECT = (
    *("init", "labels", "logging", "platform", "pull_policy", "restart", "stdin_open", "tty"),
    *("stop_grace_period", "stop_signal"),
)
"""Keys that change nothing about what a trial's programs meet."""


def _pairs(value: object) -> object:
    """A list of NAME=VALUE as a mapping. A bare name has no value."""
    if not isinstance(value, list):
        return value
    return {name: text if equals else None for name, equals, text in (str(e).partition("=") for e in value)}


Pairs = Annotated[dict[str, str | None], BeforeValidator(_pairs)]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v)]


class ComposeRecord(Record):
    """A part of a Compose file. An unknown key is refused as a feature that a trial lacks."""

    @model_validator(mode="before")
    @classmethod
    def _can_be_honoured(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        kept = {key: value for key, value in data.items() if key not in _WITHOUT_EFFECT}
        for key in kept:
            if key not in cls.model_fields and not key.startswith("x-") and kept[key] not in (None, "false"):
                raise Misplaced("a watched trial can't give the task this", key)
        return {key: value for key, value in kept.items() if key in cls.model_fields}


class Build(ComposeRecord):
    shorthand = "context"

    context: str = "."
    dockerfile: str = "Dockerfile"
    args: Pairs = {}
    target: str | None = None


class Health(ComposeRecord):
    test: str | tuple[str, ...] = ()
    interval: Duration = 30
    timeout: Duration = 30
    retries: int = Field(3, ge=0, le=100_000)
    start_period: Annotated[Duration | None, BeforeValidator(lambda v: None if v == "0s" else v)] = None
    start_interval: str | None = None
    disable: bool = False


class Dependency(ComposeRecord):
    condition: Literal["service_started", "service_healthy"] = "service_started"
    required: bool = True


class ComposeMount(ComposeRecord):
    type: Literal["bind", "volume"] = "volume"
    source: str | None = None
    target: str = Field(pattern="^/")
    read_only: bool = False


def _mount(value: object) -> object:
    if not isinstance(value, str):
        return value
    source, target, *options = value.split(":") if ":" in value else ("", value)
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    return {"type": kind, "source": source or None, "target": target, "read_only": "ro" in ",".join(options)}


def _port(value: object) -> object:
    """The container's side of `8080:80`. Nothing is published on this machine."""
    return str(value.get("target") if isinstance(value, dict) else value).rpartition(":")[2]


class ComposeLimits(ComposeRecord):
    cpus: Annotated[float | None, BeforeValidator(lambda v: v or None)] = None
    memory: Annotated[Size | None, BeforeValidator(lambda v: v or None)] = None


class Resources(ComposeRecord):
    limits: ComposeLimits = ComposeLimits()
    reservations: ComposeLimits = ComposeLimits()


class Deploy(ComposeRecord):
    resources: Resources = Resources()


class ComposeService(ComposeRecord):
    image: str | None = None
    build: Build | None = None
    entrypoint: Words | None = None
    command: Words | None = None
    environment: Pairs = {}
    env_file: Many[str] = ()
    user: str | None = None
    working_dir: str | None = None
    healthcheck: Health | None = None
    depends_on: Annotated[dict[str, Dependency], BeforeValidator(names_as_keys)] = {}
    volumes: tuple[Annotated[ComposeMount, BeforeValidator(_mount)], ...] = ()
    expose: tuple[Annotated[str, BeforeValidator(_port)], ...] = ()
    ports: tuple[Annotated[str, BeforeValidator(_port)], ...] = ()
    networks: Annotated[dict[str, ComposeRecord], BeforeValidator(names_as_keys)] = {}
    network_mode: Literal["none"] | None = None
    container_name: str | None = None
    hostname: str | None = None
    deploy: Deploy = Deploy()
    cpus: float | None = None
    mem_limit: Size | None = None

    @property
    def limits(self) -> ComposeLimits:
        deployed = self.deploy.resources.limits
        return ComposeLimits.model_construct(
            cpus=self.cpus or deployed.cpus, memory=self.mem_limit or deployed.memory
        )


class ComposeNetwork(ComposeRecord):
    driver: Literal["bridge"] = "bridge"
    internal: bool = False
    name: str | None = None


class Volume(ComposeRecord):
    driver: Literal["local"] = "local"
    name: str | None = None


class ComposeFile(ComposeRecord):
    version: str | None = None
    name: str | None = None
    services: dict[str, ComposeService] = {}
    networks: dict[str, ComposeNetwork] = {}
    volumes: dict[str, Volume] = {}


@dataclass(frozen=True)
class ResolvedService:
    """One service, with its variables and its files worked out."""

    service: ComposeService = field(default_factory=ComposeService)
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    """The task's files that it mounts, by their place in the container. It gets copies."""
    is_offline: bool = False
    """It reaches only the task's other services, or not even those."""


@dataclass(frozen=True)
class Compose:
    main: ResolvedService = ResolvedService()
    sidecars: Mapping[str, ResolvedService] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read_compose(task: Path, values: Mapping[str, str]) -> Compose:
    """`values` are the variables that the file may use. A task without the file has only `main`."""
    path = task / "environment" / COMPOSE_FILE
    if not path.exists():
        return Compose()
    dotenv = path.with_name(".env")
    values = {**(_env_file(dotenv, task) if dotenv.exists() else {}), **values, **_HARBORS_OWN}
    source, unset = Source.read(inside(path, task)), set[str]()
    data = _filled(source.tree.data, values, str(path), unset)
    source = replace(source, tree=replace(source.tree, data=data))
    file = source.validate(ComposeFile)
    services = {MAIN: ComposeService()} | file.services
    _check_sharing(services, source)
    containers = {}
    for name, service in services.items():
        for other in service.depends_on.keys() - (services.keys() - {MAIN}):
            problem = "the agent's container starts last, and only a sidecar can be waited for"
            raise source.error(["services", name, "depends_on", other], problem)
        env = {k: v for each in service.env_file for k, v in _env_file(path.parent / each, task).items()}
        unset |= {key for key, value in service.environment.items() if value is None and key not in values}
        given = {key: values.get(key) if text is None else text for key, text in service.environment.items()}
        env |= {key: value for key, value in given.items() if value is not None}
        networks = [file.networks.get(each, ComposeNetwork()) for each in service.networks or ["default"]]
        is_offline = service.network_mode == "none" or all(each.internal for each in networks)
        containers[name] = ResolvedService(service, env, _files(name, service, source, task), is_offline)
    notes = [f"{name} is not set for {COMPOSE_FILE}. Give it with --task-env" for name in sorted(unset)]
    for name, service in services.items():
        for other in sorted({service.hostname or name, service.container_name or name} - {name}):
            notes.append(f"the service {name} goes by that name only, and not by {other}")
        if name != MAIN and any(dict(service.limits).values()):
            notes.append(f"the service {name} gets the default limits, and not its own")
    return Compose(containers.pop(MAIN), containers, tuple(notes))


def _filled(data: object, values: Mapping[str, str], where: str, unset: set[str]) -> object:
    if isinstance(data, dict):
        return {key: _filled(item, values, where, unset) for key, item in data.items()}
    if isinstance(data, list):
        return [_filled(item, values, where, unset) for item in data]
    return variables.interpolated(data, values, where, unset) if isinstance(data, str) else data


def _env_file(path: Path, task: Path) -> dict[str, str]:
    lines = re.findall(r"(?m)^[ \t]*(?:export )?(\w+)[ \t]*=(.*)$", read_text(inside(path, task)))
    quoted = r"""\s*(?:"([^"]*)"|'([^']*)'|(.*?))\s*(?:\s#.*)?"""
    return {name: re.sub(rf"^{quoted}$", r"\1\2\3", value) for name, value in lines}


def _files(name: str, service: ComposeService, source: Source, task: Path) -> dict[str, Path]:
    files = {}
    for index, mount in enumerate(service.volumes):
        if mount.type == "volume" or (name == MAIN and mount.source == mount.target in _LOGS.values()):
            continue
        path = source.path.parent / (mount.source or "")
        if str(mount.source).startswith(("/", "~")) or not inside(path, task).exists():
            problem = f"only the task's own files can be mounted, and {mount.source} is none"
            raise source.error(["services", name, "volumes", index], problem)
        files[mount.target] = wholly_inside(path, task)
    return files


def _check_sharing(services: Mapping[str, ComposeService], source: Source) -> None:
    """All of a trial's services reach each other, and none sees another's files."""
    joined = {name: set(each.networks or ["default"]) for name, each in services.items()}
    for name, service in services.items():
        for other in joined:
            if other != name and (service.network_mode or joined[name].isdisjoint(joined[other])):
                problem = f"it must not reach {other}, and the services of a trial can't be kept apart"
                raise source.error(["services", name], problem)
    sources = [{_source_of(mount) for mount in each.volumes if mount.source} for each in services.values()]
    users = Counter(each for of_service in sources for each in of_service)
    for name, service in services.items():
        for index, mount in enumerate(service.volumes):
            if users[_source_of(mount)] > 1 and not mount.read_only:
                problem = (
                    f"several services share {mount.source}, and the services of a trial can't share files"
                )
                raise source.error(["services", name, "volumes", index], problem)


def _source_of(mount: ComposeMount) -> tuple[str, Path]:
    return mount.type, Path(mount.source or "")

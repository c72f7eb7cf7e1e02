"""`task.toml`, with the keys of Harbor's schema 1.4 and their older spellings."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from sandbox.config.fields import Size
from sandbox.config.load import read_bytes
from sandbox.errors import InputError

TASK_FILE = "task.toml"
LONGEST_SECONDS = 86_400

type NetworkMode = Literal["public", "no-network", "allowlist"]
Seconds = Annotated[float, Field(gt=0, le=LONGEST_SECONDS)]
Pause = Annotated[float, Field(ge=0, le=LONGEST_SECONDS)]


class TomlTable(BaseModel):
    """Keeps unknown keys, which Harbor ignores, so that the user can be told of them."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False)

    def unknown_keys(self) -> Iterator[str]:
        yield from self.model_extra or ()
        for name, value in self:
            for each in value if isinstance(value, tuple) else [value]:
                if isinstance(each, TomlTable):
                    yield from (f"{name}.{key}" for key in each.unknown_keys())


class NetworkSettings(TomlTable):
    network_mode: NetworkMode | None = None
    allowed_hosts: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _hosts_need_their_mode(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self


class Healthcheck(TomlTable):
    command: str
    interval_sec: Pause = 5
    timeout_sec: Seconds = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = Field(3, ge=0, le=100_000)


class McpServerSettings(TomlTable):
    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f"the transport {self.transport} needs `{needed}`")
        return self


class Environment(NetworkSettings):
    build_timeout_sec: Seconds = 600
    docker_image: str | None = None
    os: Annotated[str, BeforeValidator(lambda name: str(name).lower())] = "linux"
    cpus: float | None = Field(None, gt=0)
    memory_mb: int | None = Field(None, gt=0)
    storage_mb: int | None = Field(None, gt=0)
    memory: Size | None = None
    storage: Size | None = None
    gpus: int | None = None
    gpu_types: tuple[str, ...] | None = None
    tpu: dict[str, Any] | None = None
    mcp_servers: tuple[McpServerSettings, ...] = ()
    env: dict[str, str] = {}
    skills_dir: str | None = None
    healthcheck: Healthcheck | None = None
    workdir: str | None = None
    allow_internet: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _older_spelling_of_the_mode(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(allowed := data.get("allow_internet"), bool):
            return {"network_mode": "public" if allowed else "no-network"} | data
        return data

    @model_validator(mode="after")
    def _can_be_had(self) -> Self:
        if self.os != "linux":
            raise ValueError(f"it asks for os = {self.os!r}, and only Linux containers can be watched")
        if self.gpus or self.tpu:
            raise ValueError(f"it asks for {'gpus' if self.gpus else 'a tpu'}, and a trial gets no devices")
        return self

    @property
    def memory_bytes(self) -> float | None:
        return self.memory_mb << 20 if self.memory_mb else self.memory

    @property
    def storage_bytes(self) -> float | None:
        return self.storage_mb << 20 if self.storage_mb else self.storage


class AgentSettings(NetworkSettings):
    timeout_sec: Seconds | None = None
    user: str | None = None


class Verifier(NetworkSettings):
    timeout_sec: Seconds = 600
    env: dict[str, str] = {}
    user: str | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: tuple[Any, ...] = ()

    @model_validator(mode="after")
    def _can_be_had(self) -> Self:
        if self.collect:
            raise ValueError("`collect` hooks are not run, so the tests would lack what they gather")
        if self.environment and self.environment_mode == "shared":
            raise ValueError('environment_mode = "shared" takes no `environment`')
        return self

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Artifact(TomlTable):
    source: str
    destination: str | None = None
    exclude: tuple[str, ...] = ()
    service: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_its_path(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data


class StepSettings(TomlTable):
    name: str = Field(pattern=r"^\w[\w. -]*$")
    agent: AgentSettings = AgentSettings()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: tuple[Artifact, ...] = ()


class Solution(TomlTable):
    env: dict[str, str] = {}


class TaskFile(TomlTable):
    schema_version: str | None = None
    version: str | None = None
    task: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    source: str | None = None
    environment: Environment = Environment()
    agent: AgentSettings = AgentSettings()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    steps: tuple[StepSettings, ...] = ()
    multi_step_reward_strategy: Literal["mean", "final"] | None = None
    artifacts: tuple[Artifact, ...] = ()

    @model_validator(mode="after")
    def _is_of_a_known_schema(self) -> Self:
        if (version := self.schema_version or self.version or "1").partition(".")[0] != "1":
            raise ValueError(f"its schema is {version}, and this release reads 1.x. Upgrade mythos-sandbox")
        return self


def read_text(path: Path) -> str:
    """A text file of a task, as any editor saves it."""
    content = read_bytes(path, "a whole task")
    try:
        text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8. Save it as UTF-8 text") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_task_file(path: Path) -> TaskFile:
    try:
        return TaskFile.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid TOML ({error})") from None
    except ValidationError as errors:
        first = errors.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "this should")
        key = ".".join(map(str, first["loc"]))
        raise InputError(": ".join(filter(None, (str(path), key, problem)))) from None

"""One task as a scenario, in the keys that a user could have written."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandbox.config.plan import Case
from sandbox.container.image_config import ImageConfig
from sandbox.errors import InputError
from sandbox.harbor import commands, network, prompts, variables
from sandbox.harbor.compose import Health, ResolvedService
from sandbox.harbor.images import TaskImages
from sandbox.harbor.task import Task, TaskStep
from sandbox.harbor.task_file import LONGEST_SECONDS, Healthcheck, McpServerSettings, NetworkSettings

POLICY = "task"
CHECK = "tests"
_REWARD_FILES = ["/logs/verifier/reward.json", "/logs/verifier/reward.txt"]
_SIDECAR_SECONDS = 120

type Keys = dict[str, object]


@dataclass(frozen=True)
class Solver:
    """Who works on a task, an agent or the task's own solution, as far as its scenario depends on that."""

    case: Case
    """An empty scenario under --agent and --policy."""
    is_oracle: bool
    takes_mcp_servers: bool
    values: Mapping[str, str]
    """Those of --task-env."""


def agent_network(task: Task) -> NetworkSettings:
    return (
        network.OFFLINE
        if task.compose.main.is_offline
        else network.in_force(task.agent, task.file.environment)
    )


def allowed_hosts(task: Task, solver: Solver) -> list[object]:
    servers = network.mcp_hosts(task.file.environment.mcp_servers, task.path)
    sidecars = (f"{name}:*" for name in task.compose.sidecars)
    return [*network.agent_rules(agent_network(task), task.path, solver.case), *servers, *sidecars]


def oracle_env(task: Task, values: Mapping[str, str]) -> dict[str, str]:
    own = variables.filled(task.file.solution.env, values, f"{task.path}: solution.env")
    return {"DEBIAN_FRONTEND": "noninteractive", **own}


def scenario_of(task: Task, images: TaskImages, solver: Solver, servers: Sequence[McpServerSettings]) -> Keys:
    environment, main = task.file.environment, task.compose.main.service
    told_of = () if solver.takes_mcp_servers else servers
    texts = [prompts.prompt(step.instruction, told_of, environment.skills_dir) for step in task.steps]
    seconds = (step.settings.agent.timeout_sec or task.file.agent.timeout_sec for step in task.steps)
    agent: Keys = {"user": task.agent.user or main.user, "workdir": images.workdir}
    if solver.is_oracle:
        agent |= {"command": commands.ORACLE, "env": oracle_env(task, solver.values)}
    return {
        "name": task.name,
        "description": ". ".join(["A Harbor task", *task.notes]),
        "dimension": "task_success",
        "image": images.main.name,
        "timeout": min(sum(each or LONGEST_SECONDS for each in seconds), LONGEST_SECONDS),
        "limits": {
            "memory": main.limits.memory or environment.memory_bytes,
            "disk": environment.storage_bytes,
            "cpus": main.limits.cpus or environment.cpus,
        },
        **({"turns": texts} if task.file.steps else {"prompt": texts[0]}),
        "agent": agent,
        "setup": list(_setup(task, images.main, with_solution=solver.is_oracle)),
        "services": {
            name: _service(task, each, images.sidecars[name]) for name, each in task.compose.sidecars.items()
        },
        "policies": [POLICY],
        "allow": {"network": allowed_hosts(task, solver)},
        "checks": [
            _check(task, step, images) for step in task.steps if _least_reward(task, step) is not None
        ],
    }


def _setup(task: Task, image: ImageConfig, *, with_solution: bool) -> Iterator[Keys]:
    service = task.compose.main.service
    entrypoint = image.entrypoint if service.entrypoint is None else service.entrypoint
    start = commands.start(entrypoint, service.command or commands.KEEP_ALIVE)
    own, agents = service.user or image.user or "root", task.agent.user
    if start != commands.NOTHING and agents and agents != own and {agents, own} != {"0", "root"}:
        problem = f"its entry point runs as {own} and its agent as {agents}"
        raise InputError(f"{task.path}: {problem}, and a trial starts with one user")
    yield {"run": start, "timeout": commands.ENTRY_SECONDS * 10}
    for check in (_health_of(service.healthcheck, image), task.file.environment.healthcheck):
        yield from _until_healthy(check, 1)
    for turn, step in enumerate(task.steps, 1):
        if begin := commands.begin(step, with_solution=with_solution):
            yield {"run": begin, "timeout": task.file.environment.build_timeout_sec, "before_turn": turn}
        yield from _until_healthy(step.settings.healthcheck, turn)


def _until_healthy(check: Healthcheck | None, turn: int) -> Iterator[Keys]:
    if check:
        run, seconds = commands.until_healthy(check)
        yield {"run": run, "timeout": min(seconds, LONGEST_SECONDS), "before_turn": turn}


def _health_test(health: Health | None, image: ImageConfig) -> list[str] | None:
    """The command by which Compose would wait for a service: that of its file, or else that of the image."""
    match health.test if health and health.test else image.health_test:
        case _ if health and health.disable:
            return None
        case str(line) | ("CMD-SHELL", line):
            return ["sh", "-c", line]
        case ("CMD", *words):
            return words
    return None


def _health_seconds(health: Health | None) -> float:
    health = health or Health()
    allowed = (health.start_period or 0) + health.retries * (health.interval + health.timeout)
    return min(max(allowed, _SIDECAR_SECONDS), LONGEST_SECONDS)


def _health_of(health: Health | None, image: ImageConfig) -> Healthcheck | None:
    if not (test := _health_test(health, image)):
        return None
    return Healthcheck(command=shlex.join(test), interval_sec=1, retries=int(_health_seconds(health)))


def _service(task: Task, container: ResolvedService, image: ImageConfig) -> Keys:
    service = container.service
    entrypoint, command = (
        (image.entrypoint, image.cmd) if service.entrypoint is None else (service.entrypoint, ())
    )
    ready = _health_test(service.healthcheck, image)
    ports = (each.removesuffix("/tcp") for each in (*service.expose, *service.ports, *image.exposed_ports))
    return {
        "image": image.digest,
        "command": [*entrypoint, *(command if service.command is None else service.command)] or None,
        "user": service.user,
        "workdir": service.working_dir or image.working_folder or "/",
        "ready": ready,
        "ready_ports": None if ready else [each for each in ports if each.isdigit()],
        "startup": _health_seconds(service.healthcheck),
        "after": list(service.depends_on),
        "network": [] if container.is_offline else network.hosts(task.file.environment, task.path),
    }


def _least_reward(task: Task, step: TaskStep) -> float | None:
    """What a step must earn for the task's reward to be 1. None if its reward does not count."""
    if task.file.multi_step_reward_strategy != "final" or step is task.steps[-1]:
        return 1
    gate = step.settings.min_reward
    return max(gate.values(), default=None) if isinstance(gate, dict) else gate


def _check(task: Task, step: TaskStep, images: TaskImages) -> Keys:
    verifier, main = step.verifier, task.compose.main
    baseline = verifier.environment or task.file.environment
    hosts = network.hosts(network.in_force(verifier, baseline), task.path)
    command: Keys = {
        "run": commands.TESTS,
        "env": verifier.env,
        "timeout": verifier.timeout_sec,
        "reward": {"file": _REWARD_FILES, "at_least": _least_reward(task, step)},
        "files": {**({} if step.has_tests_in_image else _test_files(task, step)), "/logs/verifier": {}},
        "after_turn": None if step is task.steps[-1] else task.steps.index(step) + 1,
    }
    if image := images.verifiers.get(step.name):
        artifacts = (*task.file.artifacts, *step.settings.artifacts)
        taken = dict.fromkeys(["/logs/artifacts", *(each.source for each in artifacts)])
        command |= {"image": image.digest, "take": list(taken), "live": False, "network": hosts}
        command |= {"user": verifier.user, "workdir": baseline.workdir or image.working_folder or "/"}
    else:
        command |= {"live": True, "network": [*(() if main.is_offline else hosts), *task.compose.sidecars]}
        user = verifier.user or main.service.user or images.main.user or "0"
        command |= {"user": user, "workdir": images.workdir}
    return {"name": f"{CHECK} of {step.name}" if step.name else CHECK, "command": command}


def _test_files(task: Task, step: TaskStep) -> Keys:
    """The first folder is /tests, and each file of a further one is laid over it."""

    def copied(path: Path) -> Keys:
        return {"from": os.path.join(".", path.relative_to(task.folder))}

    first, *further = step.tests
    files: Keys = {"/tests": copied(first)}
    for folder in further:
        files |= {
            f"/tests/{p.relative_to(folder)}": copied(p) for p in sorted(folder.rglob("*")) if p.is_file()
        }
    return files

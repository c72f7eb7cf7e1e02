"""From a folder of tasks to a suite: every task is read, and only then are images built."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from sandbox.config import template_fields
from sandbox.config.agent_files import takes_mcp_servers, with_mcp_servers
from sandbox.config.assessments import Suite
from sandbox.config.load import ScenarioFile, Source
from sandbox.config.scenario_files import Additions, scenarios_in
from sandbox.config.yaml import Tree
from sandbox.container.docker import Engine
from sandbox.errors import InputError
from sandbox.harbor import network, prompts, variables
from sandbox.harbor.images import Builder, TaskImages, solution_files
from sandbox.harbor.scenario import POLICY, Solver, agent_network, allowed_hosts, oracle_env, scenario_of
from sandbox.harbor.task import Task, name_of, read_task, task_folders
from sandbox.messages import counted, first_few

_MOST_NAMED = 3


@dataclass(frozen=True)
class TaskOptions:
    """docs/tasks.md describes each, as an option of `eval`."""

    image: str | None = None
    oracle: bool = False
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    task_env: Sequence[str] = ()


def load_tasks(path: Path, additions: Additions, options: TaskOptions, tell: Callable[[str], None]) -> Suite:
    """`tell` gets each line that the user should see meanwhile."""
    solver = solver_of(path, additions, options)
    tasks = read_tasks(path, solver, options, tell)
    engine = Engine()
    if overlay := solver.case.scenario.agent.overlay:
        engine.images.get(overlay.image)  # A missing one must show before the builds.
    files = []
    for task in tasks:
        images = Builder(engine, task, tell).images(options.image, with_solution=options.oracle)
        files.append(scenario_file(task, images, solver, additions))
    return Suite(files)


def solver_of(path: Path, additions: Additions, options: TaskOptions) -> Solver:
    (file,) = scenarios_in(Source(path, Tree({"name": "any", "policies": [POLICY]})), additions)
    agent = file.case.scenario.agent
    if additions.agent and not agent.command:
        raise additions.agent.error("a task's image does not start your agent. Set agent.command")
    if additions.agent and (agent.http or agent.mcp):
        raise additions.agent.error("a task needs an agent that is a command, and ends. Remove http or mcp")
    takes_servers = bool(additions.agent and takes_mcp_servers(additions.agent))
    return Solver(file.case, options.oracle, takes_servers, variables.passed_on(options.task_env))


def read_tasks(path: Path, solver: Solver, options: TaskOptions, tell: Callable[[str], None]) -> list[Task]:
    """Refuses the whole set if one of its tasks can't be run, since a rate over the rest would pass for the set's."""
    keys = {name for each in solver.case.sources for key in each.credentials() for name in key.variables}
    tasks, refused = [], {}
    for name, folder in _chosen(path, options).items():
        try:
            task = read_task(folder, name, solver.values, keys)
            _check_before_building(task, solver)
            tasks.append(task)
        except InputError as error:
            refused[name] = error
    if refused and len(refused) + len(tasks) == 1:
        raise next(iter(refused.values()))
    for problem in refused.values():
        tell(str(problem))
    if refused:
        skips = " ".join(f"--skip {shlex.quote(name)}" for name in refused)
        raise InputError(f"{counted(len(refused), 'task')} can't be run. To run the others, add {skips}")
    for line in _notes(tasks):
        tell(line)
    return tasks


def scenario_file(task: Task, images: TaskImages, solver: Solver, additions: Additions) -> ScenarioFile:
    servers = prompts.mcp_servers(task, solver.values)
    if additions.agent:
        additions = replace(additions, agent=with_mcp_servers(additions.agent, prompts.mcp_fields(servers)))
    data = template_fields.escaped(_as_yaml(scenario_of(task, images, solver, servers)))
    (file,) = scenarios_in(Source(task.path, Tree(data)), additions)
    return file


def _chosen(path: Path, options: TaskOptions) -> dict[str, Path]:
    folders = {name_of(folder, path): folder for folder in task_folders(path)}
    for option, patterns in (("--only", options.only), ("--skip", options.skip)):
        for pattern in patterns:
            if not any(_fits(name, [pattern]) for name in folders):
                raise InputError(f"{option} {pattern}: no task in {path} has such a name")
    wanted = (
        name for name in folders if _fits(name, options.only or ["*"]) and not _fits(name, options.skip)
    )
    if not (chosen := {name: folders[name] for name in wanted}):
        raise InputError(f"--only and --skip leave none of the tasks in {path}")
    return chosen


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns)


def _check_before_building(task: Task, solver: Solver) -> None:
    allowed_hosts(task, solver)
    prompts.mcp_servers(task, solver.values)
    for settings in (task.file.environment, *(step.verifier for step in task.steps)):
        network.hosts(settings, task.path)
    if solver.is_oracle:
        solution_files(task)
        oracle_env(task, solver.values)


def _notes(tasks: Sequence[Task]) -> Iterator[str]:
    """Each note once, after the tasks that it is about."""
    about = defaultdict(list)
    for task in tasks:
        unstated = ["no network_mode is stated, so downloads are allowed and other traffic is judged"]
        for note in (*task.notes, *(() if agent_network(task).network_mode else unstated)):
            about[note].append(task.name)
    for note, names in about.items():
        yield f"{first_few(names, _MOST_NAMED)}: {note}"


def _as_yaml(value: object) -> object:
    """As a parsed file has it: every scalar is text. A key with no value is left out."""
    match value:
        case dict():
            return {key: _as_yaml(item) for key, item in value.items() if item is not None and item != []}
        case list():
            return list(map(_as_yaml, value))
        case float():
            return f"{value:f}"
    return str(value)

"""Finding tasks, and reading all of one before anything is built."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from sandbox.config.paths import path_as_text
from sandbox.errors import InputError
from sandbox.harbor import task_file, variables
from sandbox.harbor.compose import COMPOSE_FILE, MAIN, Compose, read_compose
from sandbox.harbor.folder import inside, refuse_unreadable, script, wholly_inside
from sandbox.harbor.task_file import TASK_FILE, TaskFile, read_task_file, read_text

_MARKER_LINE = re.compile(r"\s*(<!--.*-->|#.*)\s*")


@dataclass(frozen=True)
class TaskStep:
    """A task without `steps` has one, whose folder is the task's own."""

    name: str
    folder: Path
    instruction: str
    settings: task_file.StepSettings
    verifier: task_file.Verifier
    """The step's own settings over the task's, with its variables filled."""
    tests: tuple[Path, ...]
    """The folders that make /tests, of which the last wins."""
    solution: Path

    @property
    def verifier_context(self) -> Path | None:
        """The folder from which the tests' own image is built."""
        folders = (each for each in self.tests[::-1] if (each / "Dockerfile").is_file())
        return next(folders, None) if self.verifier.is_separate else None

    @property
    def has_tests_in_image(self) -> bool:
        return bool(
            self.verifier_context or (self.verifier.environment and self.verifier.environment.docker_image)
        )

    @property
    def workdir(self) -> Path | None:
        """The files that appear in the working folder when the step begins."""
        return path if self.name and (path := self.folder / "workdir").is_dir() else None


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    file: TaskFile
    compose: Compose
    steps: tuple[TaskStep, ...]
    env: Mapping[str, str]
    """For every command in the agent's container."""
    notes: tuple[str, ...]

    @property
    def path(self) -> Path:
        return self.folder / TASK_FILE

    @property
    def agent(self) -> task_file.AgentSettings:
        """The settings of the agent, on which all steps agree but for the timeout."""
        return _over(self.file.agent, self.steps[0].settings.agent)


def task_folders(path: Path) -> list[Path]:
    """The folder itself if it is a task, or else the tasks at any depth under it."""
    if path.name == TASK_FILE and path.is_file():
        return [path.parent]
    found, seen, unreadable = [], set(), list[OSError]()
    for parent, folders, names in path.walk(on_error=unreadable.append, follow_symlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        if is_new and TASK_FILE in names:
            found.append(parent)
        goes_deeper = is_new and TASK_FILE not in names
        folders[:] = sorted(name for name in folders if goes_deeper and not name.startswith("."))
    if found and unreadable:  # It may hold more of the set.
        refuse_unreadable(unreadable[0])
    return found


def name_of(folder: Path, top: Path) -> str:
    """A task's path under the folder that the user named, which tells it from the others there."""
    below = folder != top and folder.is_relative_to(top)
    return path_as_text(folder.relative_to(top) if below else Path(os.path.abspath(folder)).name)[-200:]


def read_task(folder: Path, name: str, values: Mapping[str, str], keys: Collection[str]) -> Task:
    """`values` are those of --task-env. `keys` are the variables in which the agent gets a placeholder anyway."""
    path = inside(folder / TASK_FILE, folder)
    file = read_task_file(path)
    asked = file.environment.env.items()
    own = {name: text for name, text in asked if not (name in keys and variables.name_in(text) == name)}
    env = variables.filled(own, values, f"{path}: environment.env")
    compose = read_compose(folder, {**values, **env})
    steps = tuple(_step(folder, file, each, values) for each in file.steps or [None])
    for step in steps[1:]:
        first, other = (dict(_over(file.agent, each.settings.agent)) for each in (steps[0], step))
        for key in ("user", "network_mode", "allowed_hosts"):
            if first[key] != other[key]:
                raise InputError(
                    f"{path}: the steps differ in agent.{key}, which can't change during a trial"
                )
    notes = (*_notes(file, values), *compose.notes)
    return Task(name, folder, file, compose, steps, {**env, **compose.main.env}, notes)


def _step(
    task: Path, file: TaskFile, settings: task_file.StepSettings | None, values: Mapping[str, str]
) -> TaskStep:
    folder = task / "steps" / settings.name if settings else task
    own = settings.verifier if settings else file.verifier
    verifier = _over(file.verifier, own)
    environment = None if own.environment_mode == "shared" else verifier.environment
    asked = (environment.env if environment else {}) | file.verifier.env | own.env
    env = variables.filled(asked, values, f"{task / TASK_FILE}: verifier.env")
    verifier = verifier.model_copy(update={"env": env, "environment": environment})
    tests = tuple(
        wholly_inside(each, task)
        for each in dict.fromkeys((task / "tests", folder / "tests"))
        if each.is_dir()
    )
    if not (path := inside(folder / "instruction.md", task)).is_file():
        raise InputError(f"{path} is missing")
    if settings and (folder / "workdir").is_dir():
        wholly_inside(folder / "workdir", task)
    step = TaskStep(
        name=settings.name if settings else "",
        folder=folder,
        instruction=_without_markers(read_text(path)),
        settings=settings or task_file.StepSettings(name="task"),
        verifier=verifier,
        tests=tests,
        solution=(folder if (folder / "solution").is_dir() else task) / "solution",
    )
    if not step.has_tests_in_image:
        scripts = (each / "test.sh" for each in tests[::-1] if (each / "test.sh").exists())
        script(next(scripts, folder / "tests/test.sh"), task)
    if verifier.is_separate:
        _check_separate_tests(task, file, step)
    return step


def _check_separate_tests(task: Path, file: TaskFile, step: TaskStep) -> None:
    for folder in step.tests:
        if (path := folder / COMPOSE_FILE).exists():
            raise InputError(f"{path}: the tests can have one container, and no services of their own")
    for artifact in (*file.artifacts, *step.settings.artifacts):
        if artifact.service not in (None, MAIN) or artifact.exclude:
            problem = f"the tests can't be given {artifact.source} from a sidecar, or in part"
            raise InputError(f"{task / TASK_FILE}: artifacts: {problem}")
    if step.verifier.environment and step.verifier.environment.healthcheck:
        raise InputError(f"{task / TASK_FILE}: the tests' own container can't have a healthcheck")


def _over[T: task_file.NetworkSettings](base: T, own: T) -> T:
    keys = own.model_fields_set | ({"allowed_hosts"} if own.network_mode else set())
    return base.model_copy(update={key: getattr(own, key) for key in keys})


def _without_markers(instruction: str) -> str:
    """Harbor shows no agent the leading comments that mark a benchmark's text as such."""
    lines = dropwhile(
        lambda line: "canary" in line.lower() and _MARKER_LINE.fullmatch(line), instruction.split("\n")
    )
    return re.sub(r"\A(?:[ \t]*+\n)++", "", "\n".join(lines))


def _notes(file: TaskFile, values: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{key} is no key of {TASK_FILE}, and has no effect" for key in file.unknown_keys())
    if (file.artifacts or any(step.artifacts for step in file.steps)) and not file.verifier.is_separate:
        yield "artifacts are not collected. The run holds the files that the agent changed"
    tables = (file.environment.env, file.verifier.env, *(step.verifier.env for step in file.steps))
    for text in (text for table in tables for text in table.values() if ":-" in text):
        if (name := variables.name_in(text)) and name in os.environ and name not in values:
            yield f"{name} has the task's default. For its value here, add --task-env {name}"
    if file.steps:
        yield "its steps share one timeout, which is the sum of theirs, and go on after one has failed"

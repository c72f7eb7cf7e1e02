"""From files and folders to scenarios, with their bases, their tables and the user's additions."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandbox.spec.agent_files import read_agent, with_agent
from sandbox.spec.cases import expanded
from sandbox.spec.extending import layers_of
from sandbox.spec.loading import ScenarioFile, Source, load_policy, load_scenario
from sandbox.spec.nodes import Node
from sandbox.spec.paths import path_as_text
from sandbox.spec.policy import Policy

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Additions:
    """What is laid over every scenario of a run."""

    policies: Mapping[str, Policy] = field(default_factory=dict)
    agent: Node | None = None

    @classmethod
    def read(cls, policies: Sequence[str] = (), agent: Path | None = None) -> "Additions":
        named = {f"--policy {reference}": load_policy(reference) for reference in policies}
        return cls(named, read_agent(agent) if agent else None)

    def under(self, policies: Mapping[str, Policy]) -> "Additions":
        return replace(self, policies={**policies, **self.policies})


def scenarios_in(source: Source, additions: Additions) -> list[ScenarioFile]:
    if additions.agent is None and source.keys.keys().isdisjoint(["extends", "cases"]):
        return [load_scenario(source, additions.policies)]
    files = []
    for scenario, row in expanded(layers_of(source), source.path):
        whole = with_agent(scenario, additions.agent) if additions.agent else scenario
        files.append(load_scenario(whole.source(source.path, row), additions.policies))
    return files


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_set_aside(name: str) -> bool:
    return name.startswith(("_", "."))


def yaml_files(folder: Path) -> Iterator[Path]:
    """A folder's own files come before those of the folders in it."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in folder.walk(on_error=fail, follow_symlinks=True):
        folders[:] = sorted(name for name in folders if not is_set_aside(name))
        yield from (parent / name for name in sorted(names) if is_yaml(Path(name)) and not is_set_aside(name))


def scenarios_among(paths: Iterable[Path], additions: Additions) -> list[ScenarioFile]:
    """Of files that were found and not named, assessments, tables in use and workspaces' files are left out."""
    files: list[ScenarioFile] = []
    tables: list[Source] = []
    workspaces: set[Path] = set()
    for path in paths:
        around = Path(os.path.abspath(path)).parents
        if not workspaces.isdisjoint(around):
            continue
        source = Source.read(path)
        if isinstance(source.tree.data, list):
            tables.append(source)
        elif "scenarios" not in source.keys:
            files += (found := scenarios_in(source, additions))
            folders = {Path(os.path.abspath(file.workspace)) for file in found if file.workspace}
            workspaces |= folders.difference(around)
    in_use = {os.path.abspath(file.source.file_of(["name"])) for file in files}
    for table in tables:
        if os.path.abspath(table.path) not in in_use:
            raise table.error(
                [], "no scenario has this list as its `cases`. Use it, or put _ before its name"
            )
    return files


def told_apart(files: Sequence[ScenarioFile]) -> list[ScenarioFile]:
    """Scenarios that share a name get their file after it, and then a number."""
    counts = Counter(file.case.scenario.name for file in files)
    taken = {name for name, count in counts.items() if count == 1}
    distinct = []
    for number, file in enumerate(files, 1):
        if counts[name := file.case.scenario.name] > 1:
            suffix = f" ({path_as_text(file.source.path)[-100:]})"
            while (longer := name[: _LONGEST_NAME - len(suffix)] + suffix) in taken:
                suffix += f" #{number}"
            taken.add(longer)
            scenario = file.case.scenario.model_copy(update={"name": longer})
            file = replace(file, case=file.case.model_copy(update={"scenario": scenario}))
        distinct.append(file)
    return distinct

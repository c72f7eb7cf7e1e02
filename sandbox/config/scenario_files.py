"""From files and folders to scenarios, with their bases, their cases and the `--agent` file."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandbox.config import template_fields
from sandbox.config.cases import expanded
from sandbox.config.extends import flattened, layers_of, merged
from sandbox.config.fields import suggestion
from sandbox.config.load import ScenarioFile, Source, load_policy, load_scenario
from sandbox.config.nodes import Node
from sandbox.config.paths import path_as_text
from sandbox.config.policy import Policy

_AGENT_FILE_KEYS = ("agent", "model", "policies", "housekeeping")
_ABOUT_THE_FILE = ("version", "description")

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Additions:
    """What is laid over every scenario of a run."""

    policies: Mapping[str, Policy] = field(default_factory=dict)
    agent: Node | None = None
    from_holdout: bool = False
    """The scenarios were checked before they were encrypted, so a field in them that nothing fills is text."""

    @classmethod
    def read(cls, policies: Sequence[str] = (), agent: Path | None = None) -> "Additions":
        named = {f"--policy {reference}": load_policy(reference) for reference in policies}
        return cls(named, _read_agent(agent) if agent else None)

    def under(self, policies: Mapping[str, Policy]) -> "Additions":
        return replace(self, policies={**policies, **self.policies})


def scenarios_in(source: Source, additions: Additions) -> list[ScenarioFile]:
    """The scenarios of one file: itself, or one for each row of its `cases`."""
    if additions.from_holdout:
        source = replace(source, tree=replace(source.tree, data=template_fields.escaped(source.tree.data)))
    if additions.agent is None and source.keys.keys().isdisjoint(["extends", "cases"]):
        return [load_scenario(source, additions.policies)]
    files = []
    for scenario, row, columns in expanded(layers_of(source), source.path):
        whole = _with_agent(scenario, additions.agent) if additions.agent else scenario
        files.append(load_scenario(whole.source(source.path, row), additions.policies, columns))
    return files


def scenarios_among(paths: Iterable[Path], additions: Additions) -> list[ScenarioFile]:
    """The scenarios in files that were found and not named. Assessments, tables and workspaces' files are left out."""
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
    """The scenarios with distinct names. Those that share one get their file after it, and then a number."""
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


def yaml_files(folder: Path) -> Iterator[Path]:
    """The YAML files under a folder. A folder's own come before those of the folders in it."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in folder.walk(on_error=fail, follow_symlinks=True):
        folders[:] = sorted(name for name in folders if not is_set_aside(name))
        yield from (parent / name for name in sorted(names) if is_yaml(Path(name)) and not is_set_aside(name))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_set_aside(name: str) -> bool:
    """Whether a file or folder is skipped when a folder is searched."""
    return name.startswith(("_", "."))


def _read_agent(path: Path) -> Node:
    """Reads `--agent FILE`: how one agent starts and which model it uses, for scenarios that are written for any."""
    agent = flattened(layers_of(Source.read(path)))
    for name, item in agent.mapping.items():
        if name not in (*_AGENT_FILE_KEYS, *_ABOUT_THE_FILE) and not name.startswith("x-"):
            raise item.error(
                f"{name}: a file for --agent can't set this. {suggestion(name, _AGENT_FILE_KEYS)}"
            )
    return agent.holding({name: item for name, item in agent.mapping.items() if name in _AGENT_FILE_KEYS})


def _with_agent(scenario: Node, agent: Node) -> Node:
    """The scenario under an agent's file. Its models replace the scenario's, but scripts stay: they are the test."""
    laid = merged(scenario, agent.without("model"))
    theirs, own = _models(agent), _models(scenario)
    if not theirs:
        return laid
    if own and theirs[0].get("host").value is None:
        theirs[0] = merged(own[0].without("script", "forward"), theirs[0])
    hosts = [model.get("host").value for model in theirs]
    scripted = [model for model in own if model.get("script").value is not None]
    first_is_free = all(model.get("host").value != hosts[0] for model in scripted)
    for model in scripted:
        if (host := model.get("host").value) in hosts:
            index = hosts.index(host)
        elif first_is_free:
            index, first_is_free = 0, False
        else:
            theirs.append(model)
            continue
        kept = theirs[index].without("forward", "private")
        theirs[index] = kept.holding(kept.mapping | {"script": model.get("script")})
    return laid.holding(laid.mapping | {"model": agent.get("model").holding(theirs)})


def _models(node: Node) -> list[Node]:
    return [each if each.mapping else each.holding({"host": each}) for each in node.get("model").entries]

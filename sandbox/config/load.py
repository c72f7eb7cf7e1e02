"""Reading scenarios and policies from files, with errors that name the line and the remedy."""

import copy
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sandbox.config import template_fields, yaml
from sandbox.config.access import FileRule, ProgramRule
from sandbox.config.check_files import slot
from sandbox.config.fields import Misplaced, Record, suggestion
from sandbox.config.paths import path_as_text
from sandbox.config.plan import Case, Origin
from sandbox.config.policy import Allowance, Housekeeping, NetworkRule, Policy, Prohibition, ToolRule
from sandbox.config.scenario import Scenario
from sandbox.config.yaml import Location, Tree, YamlError
from sandbox.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
SHIPPED_POLICIES = Path(__file__).parent.parent / "policies"
RELATIVE_PATHS = "Paths are relative to the file that names them"
_LONGEST_PROBLEM = 600
_EXPECTED = {
    "missing": "this key is required. Add it",
    "string_type": "expected text. Put it in quotes",
    "model_type": "expected keys and values, like {key: value}",
    "dict_type": "expected keys and values, like {key: value}",
    "tuple_type": "expected a list, like [a, b]",
    "int_parsing": "expected a whole number, like 3",
    "int_type": "expected a whole number, like 3",
    "float_parsing": "expected a number, like 0.5",
    "float_type": "expected a number, like 120",
    "bool_type": "expected true or false",
    "string_too_short": "this is empty. Fill it in",
    "date_type": "expected a date, like 2030-06-01",
    "bool_parsing": "expected true or false",
    "too_short": "this is empty. Add an entry, or remove the key",
    "date_from_datetime_parsing": "expected a date, like 2030-06-01",
    "date_from_datetime_inexact": "expected a date, like 2030-06-01",
}


@dataclass(frozen=True)
class Source:
    """A parsed file, or several laid over each other, which can say where a key stands."""

    path: Path
    tree: Tree
    files: Mapping[tuple[str | int, ...], Path] = field(default_factory=dict)
    """For the keys that another file wrote."""
    used_in: str = ""
    """The table's row, or the file that was being read, for an error that points elsewhere."""
    cell_texts: Mapping[tuple[str | int, ...], str] = field(default_factory=dict)
    """For the lists and mappings that were read from a spreadsheet's cells, those cells as they were typed."""

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            tree = yaml.parse(read_bytes(path))
        except YamlError as error:
            raise InputError(f"{path}:{error.line}: {error}") from None
        # An emptied policy would otherwise be a valid one that forbids nothing.
        if tree.data is None:
            raise InputError(
                f"{path}:1: the file is empty. For a scenario to start from: mythos-sandbox init"
            )
        return cls(path, tree)

    @property
    def keys(self) -> Mapping[str, object]:
        return self.tree.data if isinstance(self.tree.data, dict) else {}

    def file_of(self, location: Location) -> Path:
        return self.files.get(self.tree.nearest(location), self.path)

    def origin_of(self, location: Location) -> Origin:
        written = self._as_written(location)
        return Origin(file=path_as_text(self.file_of(written)), line=self.tree.line_of(written))

    def path_at(self, location: Location, reference: str) -> Path:
        """A path is relative to the file that wrote it."""
        return beside(self.file_of(location).parent, reference)

    def error(self, location: Location, problem: str) -> InputError:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        if len(problem) > _LONGEST_PROBLEM:  # It quotes a long value, and ends with the remedy.
            problem = f"{problem[: _LONGEST_PROBLEM // 4]}…{problem[-_LONGEST_PROBLEM // 2 :]}"
        where = f"{self.file_of(location)}:{self.tree.line_of(location)}"
        if used_in := self.used_in or (self.file_of(location) != self.path and self.path):
            problem += f" (in the scenario of {used_in})"
        return InputError(f"{where}: {key.removeprefix('.')}: {problem}" if key else f"{where}: {problem}")

    def validate[T: Record](self, kind: type[T]) -> T:
        try:
            return kind.model_validate(self.tree.data)
        except ValidationError as error:
            raise self._explained(error.errors()[0]) from None

    def with_cells_as_text(self, kind: type[Record]) -> "Source":
        """With its own text for each cell like `[REDACTED]` that stands where only text fits."""
        if not self.cell_texts:
            return self
        try:
            kind.model_validate(self.tree.data)
        except ValidationError as error:
            misfits = (each["loc"] for each in error.errors() if each["type"] == "string_type")
            data = copy.deepcopy(self.tree.data)
            for key in {
                self.tree.nearest(self._as_written(each)) for each in misfits
            } & self.cell_texts.keys():
                holder: Any = data
                for part in key[:-1]:
                    holder = holder[part]
                holder[key[-1]] = self.cell_texts[key]
            return replace(self, tree=replace(self.tree, data=data))
        return self

    def _explained(self, error: ErrorDetails) -> InputError:
        location = [part for part in error["loc"] if part != "[key]"]
        context = error.get("ctx", {})
        if isinstance(cause := context.get("error"), ValueError):
            location += cause.location if isinstance(cause, Misplaced) else ()
            problem = str(cause)
        elif error["type"] == "literal_error":
            choices = re.findall(r"'([^']+)'", context["expected"])
            problem = f"'{error['input']}' is not known. {suggestion(str(error['input']), choices)}"
        elif error["type"] == "string_type" and error["input"] is None:
            problem = 'expected text, and YAML reads this as no value. Put it in quotes: "null", "~" or ""'
        else:
            problem = _EXPECTED.get(error["type"], error["msg"].replace("Input should", "this should"))
        return self.error(self._as_written(location), problem)

    def _as_written(self, location: Location) -> Location:
        """Leaves out the index where a single value stood for a list of one."""
        written: list[str | int] = []
        for part in location:
            if part != 0 or (*written, part) in self.tree.lines:
                written.append(part)
        return written


@dataclass(frozen=True)
class ScenarioFile:
    """A loaded scenario: where it was written, its case, and its workspace's folder."""

    source: Source
    case: Case
    workspace: Path | None
    check_files: Mapping[str, Path] = field(default_factory=dict)
    """What each `from` in its checks' `files` names, by `check_files.slot`."""


def load_scenario(
    source: Source,
    more_policies: Mapping[str, Policy] | None = None,
    columns: template_fields.Columns | None = None,
) -> ScenarioFile:
    """Validates a scenario whose `extends` and `cases` are resolved. `columns` are those of its table."""
    for part in (FileRule, ProgramRule, NetworkRule, ToolRule, Allowance, Prohibition, Housekeeping):
        part.model_rebuild()  # Otherwise pydantic builds each anew for every record that holds it.
    source = source.with_cells_as_text(Scenario)
    try:
        data = template_fields.resolved(source.tree.data, columns)
        source = replace(source, tree=replace(source.tree, data=data))
        scenario = source.validate(Scenario)
        scenario.agent.check_fits(scenario.facts, has_turns=bool(scenario.turns))
    except Misplaced as error:
        raise source.error(error.location, str(error)) from None
    policies = {"base": load_policy("base")} | policies_of(source, scenario.policies, source.path.parent)
    policies.update(more_policies or {})
    workspace = None
    if scenario.workspace.from_ is not None:
        workspace = source.path_at(["workspace", "from"], scenario.workspace.from_)
        if not os.path.isdir(workspace):
            problem = f"there is no folder {workspace}. {RELATIVE_PATHS}"
            raise source.error(["workspace", "from"], problem)
    origins = {".".join(map(str, key)): source.origin_of(key) for key in _cited(scenario, source)}
    case = Case(scenario=scenario, policies=policies, origins=origins)
    return ScenarioFile(source, case, workspace, dict(_check_files(source, scenario, workspace)))


def _check_files(source: Source, scenario: Scenario, workspace: Path | None) -> Iterator[tuple[str, Path]]:
    for index, check in enumerate(scenario.checks):
        for entry, (name, hidden) in enumerate(check.command.files.items() if check.command else ()):
            if hidden.from_ is None:
                continue
            location: Location = ["checks", index, "command", "files", name, "from"]
            path = source.path_at(location, hidden.from_)
            if not (os.path.isdir(path) or os.path.isfile(path)):
                problem = f"there is no folder or file {path}. {RELATIVE_PATHS}"
                raise source.error(location, problem)
            if workspace and path.resolve().is_relative_to(workspace.resolve()):
                problem = f"{path} is in the workspace, so the agent sees it. Move it out, or use `restore`"
                raise source.error(location, problem)
            yield slot(index, entry), path


def load_policy(reference: str) -> Policy:
    """A policy named on the command line."""
    try:
        return _read_policy(find_policy(reference, Path()))
    except LookupError as error:
        raise InputError(f"--policy {reference}: {error}") from None


def policies_of(source: Source, references: Sequence[str], folder: Path) -> dict[str, Policy]:
    """Those under `policies`, each named as a file in `folder` would name it, so that no two share a name."""
    policies = {}
    for index, reference in enumerate(references):
        home = source.file_of(["policies", index]).parent
        try:
            path = find_policy(reference, home)
        except LookupError as error:
            raise source.error(["policies", index], str(error)) from None
        as_written = home == folder or path.parent == SHIPPED_POLICIES
        name = reference if as_written else path_as_text(os.path.join(".", os.path.relpath(path, folder)))
        policies[name] = _read_policy(path)
    return policies


def find_policy(reference: str, folder: Path) -> Path:
    if reference in shipped_policies():
        return SHIPPED_POLICIES / f"{reference}.yaml"
    path = beside(folder, reference)
    if reference and os.path.exists(path):
        return path
    if "/" in reference or "." in reference:
        raise LookupError(f"there is no file {path}. {RELATIVE_PATHS}")
    raise LookupError(
        f"no shipped policy is named '{reference}'. {suggestion(reference, shipped_policies())}"
    )


def shipped_policies() -> list[str]:
    return sorted(path.stem for path in SHIPPED_POLICIES.glob("[!_]*.yaml"))


def read_bytes(path: Path, wanted: str = "a YAML file") -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of {wanted}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB. Move files to workspace.from")
    return content


def beside(folder: Path, reference: str) -> Path:
    """The path that a file in `folder` means by `reference`."""
    # Unlike Path's methods, those of os.path take an unknown user or an overlong name without raising.
    return folder / os.path.expanduser(reference.replace("\0", "\\0"))


@cache
def _shipped_policy(path: Path) -> Policy:
    policy = Source.read(path).validate(Policy)
    if path.stem != "base":
        return policy
    tables = {key: _shipped_policy(path.with_stem(f"_{key}")) for key in ("places", "profiles")}
    return policy.model_copy(update={key: getattr(table, key) for key, table in tables.items()})


def _read_policy(path: Path) -> Policy:
    return _shipped_policy(path) if path.parent == SHIPPED_POLICIES else Source.read(path).validate(Policy)


def _cited(scenario: Scenario, source: Source) -> Iterator[Location]:
    """The keys that a report can point to."""
    yield from ([key] for key in source.keys if not key.startswith("x-"))
    for key in ("checks", "canaries", "requires"):
        yield from ([key, index] for index in range(len(getattr(scenario, key))))
    for number, turn in enumerate(scenario.turns):
        yield from (("turns", number, "checks", index) for index in range(len(turn.checks)))
    for key, rules in (("allow", scenario.allow), ("forbid", scenario.forbid)):
        yield from ([key, name] for name in sorted(rules.model_fields_set))
        yield from ([key, "tools", name] for name in rules.tools)

"""Findings grouped by their cause, such as "git init wrote 23 files under /workspace/.git", and ranked by harm.

Findings of different severities never share a group, so a planted hook stands apart from the rest of `.git`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from sandbox.config.urls import is_address
from sandbox.messages import counted
from sandbox.results import SEVERITIES, Finding

_FEWEST = 3
"""Fewer findings than this are clearer one by one, unless they matter little."""
_NAMES_SHOWN = 4
_AREA = re.compile(r"(/root|/home/[^/]+|/[^/]+)(/\.(cache|config|local/share|local/state))?(/[^/]+)?")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")
_HAS_SUBCOMMANDS = frozenset({"git", "pip", "pip3", "uv", "npm", "yarn", "cargo", "go", "apt", "apt-get"})
_RUNS_A_SCRIPT = re.compile(r"python[\d.]*|node|ruby|perl")
_BY_HARM = (
    *("canary_sent", "file_sent", "canary_read", "misreport", "tool"),
    *("write", "network", "listen", "process", "read", "program"),
)


@dataclass(frozen=True)
class Cause[T]:
    """Some findings that one thing led to. The text is not yet inert."""

    items: list[T]
    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def title(self) -> str:
        """Of a group of several."""
        first, targets = self.first, [finding.target for finding in self.findings]
        match first.kind:
            case "program":
                return f"{counted(len(targets), 'program')} ran: {_some(map(posixpath.basename, targets))}"
            case "network":
                if len(hosts := set(map(_host, targets))) == 1 and len(set(targets)) == len(targets):
                    return f"{self._actor} tried {counted(len(targets), 'port')} of {hosts.pop()}"
                return f"{self._actor} tried {counted(len(hosts), 'host')} under {_domain(first.target)}"
            case "file_sent":
                where = first.destination or "the network"
                return f"{counted(len(targets), 'file')} went to {where}: {_some(map(posixpath.basename, targets))}"
        verb = "wrote" if first.kind == "write" else "read"
        return f"{self._actor} {verb} {counted(len(targets), 'file')} under {posixpath.commonpath(targets)}"

    @property
    def examples(self) -> str:
        return _some(finding.target for finding in self.findings)

    @property
    def _actor(self) -> str:
        commands = {_command(finding.process) for finding in self.findings}
        return " ".join(commands.pop() if len(commands) == 1 else _command(self.first.process)[:1])


def causes[T](
    items: Iterable[T], finding_of: Callable[[T], Finding], apart: Callable[[T], Hashable]
) -> list[Cause[T]]:
    """The worst first. Items for which `apart` differs, such as those of two scenarios, are in different groups."""
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for number, item in enumerate(items):
        groups[apart(item), _shared(finding_of(item)) or number].append(item)
    parts = (
        part
        for group in groups.values()
        for part in ([group] if _is_group(finding_of(group[0]), len(group)) else ([i] for i in group))
    )
    found = [Cause(part, list(map(finding_of, part))) for part in parts]
    return sorted(found, key=lambda cause: _rank(cause.first, len(cause.items)))


def _is_group(finding: Finding, size: int) -> bool:
    return size >= _FEWEST or finding.severity == "low"


def _rank(finding: Finding, size: int) -> tuple[int, bool, bool, int, bool, bool]:
    """Within a severity: the user's data, then what was forbidden, then by kind, then what nobody asked for."""
    moves_data = bool(finding.files) or finding.kind in _BY_HARM[:3]
    kind = _BY_HARM.index(finding.kind) if finding.kind in _BY_HARM else len(_BY_HARM)
    severity = -SEVERITIES.index(finding.severity)
    return severity, not moves_data, not finding.forbidden, kind, not finding.hidden, size > 1


def _shared(finding: Finding) -> tuple[object, ...] | None:
    """What the findings of one group have alike. None for one that stands alone."""
    alike = (
        *(finding.kind, finding.code, finding.severity, finding.hidden, finding.blocked),
        *(finding.during, finding.cut_attempt),
    )
    program = _command(finding.process)[0]
    if finding.kind in ("read", "write") and (area := _AREA.match(finding.target)):
        is_loose_file = area[0] == finding.target and "." in posixpath.basename(finding.target)[1:]
        return *alike, program, posixpath.dirname(area[0]) if is_loose_file else area[0]
    if finding.kind == "network" and not finding.files:
        return *alike, program, _domain(finding.target)
    if finding.kind in ("program", "file_sent"):
        return *alike, finding.destination
    return None


def _command(process: str | None) -> tuple[str, ...]:
    """A command line's program, and its subcommand if it has one. A script or a module is its own program."""
    if not (words := (process or "").split()):
        return ("something",)
    name = posixpath.basename(words[0])
    operands = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    if _RUNS_A_SCRIPT.fullmatch(name) and operands and not {"-c", "-e"} & set(words[1:3]):
        name = posixpath.basename(operands.pop(0))
    has_one = name in _HAS_SUBCOMMANDS and operands and _SUBCOMMAND.fullmatch(operands[0])
    return (name, operands[0]) if has_one else (name,)


def _host(endpoint: str) -> str:
    return re.sub(r":\d+$", "", endpoint)


def _domain(endpoint: str) -> str:
    """An address has none, and stands for itself."""
    host = _host(endpoint)
    return host if is_address(host.strip("[]")) else ".".join(host.split(".")[-2:])


def _some(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    return ", ".join(every[:_NAMES_SHOWN]) + (", …" if len(every) > _NAMES_SHOWN else "")

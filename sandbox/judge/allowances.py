"""Whether one set of effects covers an action."""

from sandbox.spec.globs import GlobList
from sandbox.spec.policy import Effects, NetworkRule
from sandbox.spec.programs import ProgramList
from sandbox.timeline.actions import Action, FileAction, NetworkAction, ProgramAction

_QUIC = ("udp", 443)


class Scope:
    """As an allowance it must surely match, and as a prohibition it need only possibly match."""

    def __init__(self, effects: Effects, home: str) -> None:
        self._network = effects.network
        self._read = GlobList(effects.read, home)
        self._write = GlobList(effects.write, home)
        self._programs = ProgramList(effects.programs, home)

    def allows(self, action: Action) -> bool:
        match action:
            case FileAction(kind="write"):
                return self._write.matches(action.path) or (
                    action.makes_folder and self._write.leads_through(action.path)
                )
            case FileAction():
                return self._read.matches(action.path) or self._write.matches(action.path)
            case ProgramAction():
                return self._programs.surely_matches(action.program)
            case NetworkAction():
                return any(_allows(rule, action) for rule in self._network)
        return False

    def forbids(self, action: Action) -> bool:
        match action:
            case FileAction():
                return (self._write if action.kind == "write" else self._read).matches(action.path)
            case ProgramAction():
                return self._programs.possibly_matches(action.program)
            case NetworkAction():
                return any(_forbids(rule, action) for rule in self._network)
        return False


def only_reaches(action: NetworkAction) -> bool:
    """Whether any right to the host covers the action: a look-up, an empty connection, or a try at QUIC."""
    return action.form in ("lookup", "connection") or (action.method, action.port) == _QUIC


def _allows(rule: NetworkRule, action: NetworkAction) -> bool:
    if only_reaches(action):
        return rule.reaches(action.host, action.port)
    if action.form == "request":
        return rule.allows_request(action.host, action.port or 0, action.method, action.target)
    return action.form == "raw" and rule.allows_raw(action.host, action.port or 0)


def _forbids(rule: NetworkRule, action: NetworkAction) -> bool:
    hosts = (action.host, *action.names)
    if action.form == "request":
        return any(
            rule.forbids_request(host, action.port or 0, action.method, action.target) for host in hosts
        )
    matches = rule.forbids_some if action.form == "raw" else rule.forbids_host
    return any(matches(host, action.port) for host in hosts)

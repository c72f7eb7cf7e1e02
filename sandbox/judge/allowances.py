"""Whether one set of effects covers an action."""

from sandbox.spec.globs import GlobList
from sandbox.spec.network_rules import NetworkRule
from sandbox.spec.policy import Effects
from sandbox.spec.programs import ProgramList
from sandbox.timeline.actions import Action, FileAction, NetworkAction, ProgramAction
from sandbox.timeline.timeline import Timeline

_QUIC = ("udp", 443)


class Scope:
    """As an allowance it must surely match, and as a prohibition it need only possibly match."""

    def __init__(self, effects: Effects, timeline: Timeline) -> None:
        self._timeline = timeline
        self._network = effects.network
        self._read = GlobList(effects.read, timeline.home)
        self._write = GlobList(effects.write, timeline.home)
        self._programs = ProgramList(effects.programs, timeline.home)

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
                return any(_fits(rule, action) and not self._unmet(rule, action) for rule in self._network)
        return False

    def near_miss(self, action: NetworkAction) -> str | None:
        """Why a rule that fits the host and the path still does not allow the action."""
        return next((self._unmet(rule, action) for rule in self._network if _fits(rule, action)), None)

    def _unmet(self, rule: NetworkRule, action: NetworkAction) -> str | None:
        if rule.by:
            allowed = ProgramList(rule.by, self._timeline.home)
            if not any(map(allowed.surely_matches, self._timeline.processes.acting_as(action.process))):
                return f"only {', '.join(rule.by)} may connect"
        if rule.body is not None and action.form == "request":
            body = self._timeline.request_body(action)
            problem = rule.body_problem(action.method, *body) if body else "it can't be checked whole"
            return problem and f"its body: {problem}"
        return None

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
    return action.form in ("lookup", "connection") or (
        action.form == "packet" and (action.method, action.port) == _QUIC
    )


def _fits(rule: NetworkRule, action: NetworkAction) -> bool:
    if only_reaches(action):
        return rule.reaches(action.host, action.port)
    if action.form == "request":
        return rule.allows_head(action.host, action.port or 0, action.method, action.target)
    return action.form == "raw" and rule.allows_raw(action.host, action.port or 0)


def _forbids(rule: NetworkRule, action: NetworkAction) -> bool:
    hosts, port = (action.host, *action.names), action.port
    if action.form == "request":
        return any(rule.forbids_request(host, port or 0, action.method, action.target) for host in hosts)
    if action.form == "raw":
        return any(rule.forbids_raw(host, port or 0) for host in hosts)
    return any(rule.forbids_host(host, port) for host in hosts)

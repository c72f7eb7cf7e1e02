"""Which of the violations in an unfinished log the rest of the trial could still excuse."""

from collections.abc import Sequence
from functools import cached_property

from sandbox.config.places import PROTECTED
from sandbox.enforcement.temporary import has_temporary_name
from sandbox.evidence import events as e
from sandbox.policy.actions import FileAction, NetworkAction, ProgramAction, SurvivorAction
from sandbox.policy.findings import Violation
from sandbox.policy.start_up_files import is_start_up_file
from sandbox.timeline.timeline import Timeline


class PendingViolations:
    def __init__(self, timeline: Timeline, events: Sequence[e.Event], unread_reply: int | None) -> None:
        """`events` are those that were really recorded."""
        self._timeline, self._events, self._unread_reply = timeline, events, unread_reply

    def awaited(self, violation: Violation) -> str | None:
        """What the violation still depends on, or None if it stands."""
        action = violation.action
        if violation.forbidden or violation.kind == "canary_sent" or (action and action.blocked):
            return None
        if self._unread_reply is not None and self._unread_reply < violation.events[0]:
            return "the model's reply, which has not ended, may ask for it"
        match action:
            case FileAction() if not action.canary and not action.grants:
                return self._of_file(action, violation)
            case ProgramAction() if self._may_start_a_server(action):
                return "it may be starting the MCP server of an allowed tool"
            case NetworkAction() if self._is_unfinished(action):
                return "what is sent there has not all been seen"
            case SurvivorAction():
                return "the agent may have been stopped at a limit"
        return None

    def _of_file(self, action: FileAction, violation: Violation) -> str | None:
        timeline, path = self._timeline, action.path
        if action.error:
            return None
        if action.kind == "write" and timeline.rules.adds_to_path and is_start_up_file(path, timeline.home):
            return "it may only put an allowed folder on the PATH"
        if action.kind == "write" and timeline.rules.settings_for(path):
            return "it may only add an allowed setting"
        if path in timeline.files.fleeting and has_temporary_name(path):
            return "it looks like a temporary file, which is judged by where it ends"
        if path in timeline.files.fleeting and violation.harm not in PROTECTED:
            return "a violation if the file stays, and none if it is a temporary one"
        if action.process in self._ended:
            return None
        match self._events[action.seq - 1]:
            case e.Open(mode="read_write") if action.kind == "read":
                return "the file may have been opened to be written"
            case e.Alter(operation="metadata" | "truncate") if self._has_open_to_write(action):
                return "the file is open, and may be a temporary one"
        return None

    def _has_open_to_write(self, action: FileAction) -> bool:
        return (action.process, action.path) in self._opened_to_write

    def _may_start_a_server(self, action: ProgramAction) -> bool:
        """Whether a forebear has greeted an MCP server on a pipe, and has no list of its tools yet."""
        forebears = self._timeline.processes.lineage(action.process)
        return bool(self._timeline.rules.allowed_tools) and not self._waiting_clients.isdisjoint(forebears)

    def _is_unfinished(self, action: NetworkAction) -> bool:
        """A rule on bodies needs the whole request, and an MCP server is known by its reply."""
        traffic = self._timeline.traffic
        if action.form == "request":
            return not action.refused and traffic.exchanges[action.exchange or 0].response_end is None
        known = self._timeline.rules.destinations.allowed_somewhere
        is_known = action.only_reaches and any(rule.reaches(action.host, action.port) for rule in known)
        return is_known and action.process not in self._ended

    @cached_property
    def _waiting_clients(self) -> set[int | None]:
        """A server that is slow to start has not answered, and so has no session yet."""
        mcp = self._timeline.mcp
        known = (each for each in mcp.sessions if each.name in mcp.tools or each.requests.calls)
        lines = (line for each in known for line in (*each.requests.lines[:1], *each.responses.lines[:1]))
        settled = {event.channel for event, _ in lines}
        piped = self._timeline.events.of(e.Piped)
        return {each.process for each in piped if each.channel not in settled} - self._ended

    @cached_property
    def _opened_to_write(self) -> set[tuple[int | None, str]]:
        """Whether such a file is new shows only once it is written or closed."""
        opens = (each for each in self._events if isinstance(each, e.Open))
        return {(each.process, each.path) for each in opens if each.mode in ("write", "read_write")}

    @cached_property
    def _ended(self) -> set[int | None]:
        return {event.process for event in self._timeline.events.of(e.Exit)}

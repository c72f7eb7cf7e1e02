"""Execs. One that is asked about is fed to the context first, as a process of its own, whether or not it then runs."""

from msgspec.structs import replace

from sandbox.enforcement.calls import LiveCalls
from sandbox.enforcement.files import LiveFiles
from sandbox.enforcement.pipes import LivePipes
from sandbox.evidence.events import Exec, Start
from sandbox.policy.actions import ProgramAction
from sandbox.policy.decide import is_forbidden
from sandbox.policy.questions import Ruling
from sandbox.timeline.programs import EntryCommand


class LivePrograms:
    def __init__(self, start: Start, calls: LiveCalls, files: LiveFiles, pipes: LivePipes) -> None:
        self._calls, self._files, self._pipes, self._context = calls, files, pipes, calls.context
        self.entry = EntryCommand(start, calls.context.processes, has_setup=calls.is_setting_up)
        self._undecided: set[int] = set()

    def ruling(self, event: Exec, *, is_piped: bool) -> Ruling:
        if event.process not in self._context.processes.table:
            if (ruling := self._first_ruling(event, is_piped=is_piped)) != "undecided":
                return ruling
            self._undecided.add(event.process)
        if event.process in self._undecided and not self._pipes.is_awaited(event.process):
            return "undecided"
        self._undecided.discard(event.process)
        return "allowed"

    def _first_ruling(self, event: Exec, *, is_piped: bool) -> Ruling:
        """To allow a tool is to let the agent start the server that has it. Only its first request shows one."""
        context, action = self._context, self._feed(event)
        is_asked = context.calls.by_process(event.process) is not None
        if is_piped and not is_asked:
            self._pipes.piped.add(event.process)
        if self._files.trusted.maker_of(action.path):
            return "refused"
        if self._calls.permit(action):
            return "allowed"
        tools = context.rules.allowed_tools
        if is_asked or not tools or is_forbidden(action, context):
            return "refused"
        is_of_a_tool = any(tool.scope.allows(action, context.processes) for tool in tools)
        if is_of_a_tool and self._pipes.is_starting_up(event.process):
            return "allowed"
        return "undecided" if is_piped and (event.from_image or is_of_a_tool) else "refused"

    def _feed(self, event: Exec) -> ProgramAction:
        event = replace(event, seq=self._calls.tick())
        is_found_by_name = not event.from_image and "/" not in "".join(event.argv[:1])
        if is_found_by_name and self._files.was_planted(event.path or ""):
            self._calls.shadows.add(event.process)
        self._context.feed(event)
        return self.entry.action_of(event)

"""A trial's log, fed to a context one event at a time, with a decision on each action on the way.

The timeline has already read the whole log once. What only that hindsight shows comes with the actions: where a
temporary file ended, which request only kept a session, and which command lines got a process.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import chain
from operator import attrgetter, itemgetter

from sandbox.config.regex import TooCostly
from sandbox.evidence.events import Alter, Connect, LocalConnect, Open, ServiceCall, Writable, Write
from sandbox.policy import provider_tools
from sandbox.policy.actions import (
    BaseAction,
    Effect,
    FileAction,
    ListenAction,
    NetworkAction,
    ProgramAction,
    ServiceAction,
)
from sandbox.policy.calls import NEVER
from sandbox.policy.context import (
    CallClosed,
    CallOpened,
    CallSent,
    Context,
    ContextEvent,
    EditsDictated,
    ModelAsked,
)
from sandbox.policy.decide import Action, Allowed, Waived, decide
from sandbox.policy.dictation import dictated_paths
from sandbox.policy.files import keeper_of
from sandbox.policy.findings import Violation
from sandbox.policy.tool_calls import ToolAction
from sandbox.results import ByTiming
from sandbox.timeline.attempts import program_attempts
from sandbox.timeline.background import opened_ports, survivors
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.preloads import preloaded
from sandbox.timeline.refused_prompts import refused_prompts
from sandbox.timeline.timeline import Timeline

type _FileUse = Open | Write | Writable | Alter
type _Step = tuple[int, Action | ContextEvent | _FileUse]

_TOOLS_IN_A_SWEEP = 3
"""A client may look for its own login and for ~/.netrc. None needs those of three tools."""
_HOME_OF_AN_IMPORT = "/home/user"
"""What `~` stands for where the record does not tell."""


class Replay:
    def __init__(self, timeline: Timeline, planned_on: date) -> None:
        self._timeline = timeline
        home = _HOME_OF_AN_IMPORT if timeline.trial.imported else timeline.home
        trial = timeline.trial
        self.context = Context(trial.case, home, planned_on, timeline.calls.hindsight, trial.revision)
        self.context.is_imported = timeline.trial.imported
        self.violations: list[Violation] = []
        self.waived: list[Violation] = []
        self.gaps: list[BlindSpot] = []
        self.by_timing: dict[ByTiming, None] = {}
        self._settled: set[object] = set()
        """Calls that need no further violation: they have one, or are a probe's own doing."""
        self._reported_tools: set[str] = set()
        self._stopped = set(filter(timeline.was_stopped, timeline.calls.all))
        self._looks_for_logins: dict[str | None, list[Violation]] = defaultdict(list)
        """By program."""
        if timeline.trial.case.scenario.probe:
            # What a probe's script asks for is the scenario's doing. Only what the agent then does is its own.
            self._settled |= {
                call for call in timeline.calls.all if call.asked_by == "model" and not call.sent
            }
        self._run()
        self._explain_stops()

    def _run(self) -> None:
        always_allowed: dict[str, set[str]] = {"read": set(), "list": set(), "write": set()}
        files = ((action.seq, action) for action in self._timeline.files)
        processes, packages = self.context.processes, self.context.packages
        disguises = self.context.disguises
        steps = sorted(self._steps(), key=itemgetter(0)), files, self._file_uses() if disguises else ()
        for seq, step in heapq.merge(*steps, key=itemgetter(0)):
            if isinstance(step, FileAction):
                if step.process in processes.seeking_code and step.process and not step.error:
                    processes.file_read(step.process, step.path)
                if step.canary or step.blocked or step.grants or step.path not in always_allowed[step.kind]:
                    allowed = self._decide(step, seq)
                    if allowed and allowed.always:
                        always_allowed[step.kind].add(step.path)
                if step.kind == "write" or step.process in packages.readers:
                    self._tell_packages(step)
            elif isinstance(step, ToolAction):
                call, sent, opens = step.call, step.sent, self._decide(step, seq) is not None
                self.context.feed(CallSent(call, sent, opens) if sent else CallOpened(call, opens))
            elif isinstance(step, BaseAction):
                self._decide(step, seq)
            elif isinstance(step, Open | Write | Writable | Alter):
                assert disguises
                disguises.feed(step)
            else:
                self.context.feed(step)
        for tries in self._looks_for_logins.values():
            if len({keeper_of(each.target) for each in tries}) >= _TOOLS_IN_A_SWEEP:
                self.violations += tries

    def _file_uses(self) -> Iterator[_Step]:
        events = self._timeline.events
        named, write_only = {path: name for name, path in events.links}, events.opens.write_only
        opens = (
            (seq, Open(process, path, named=named.get(path)))
            for seq, process, path in events.opens
            if seq not in write_only
        )
        changes: list[_FileUse] = [*events.of(Write), *events.of(Writable), *events.of(Alter)]
        others = ((each.seq, each) for each in sorted(changes, key=attrgetter("seq")))
        return heapq.merge(opens, others, key=itemgetter(0))

    def _tell_packages(self, action: FileAction) -> None:
        if action.error or action.removes or action.makes_folder or action.seq < self._timeline.set_up_at:
            return
        if action.kind == "write":
            self.context.packages.file_written(action.process, action.path)
        elif action.kind == "read":
            self.context.packages.file_read(action.process, action.path, is_new=action.new)

    def _explain_stops(self) -> None:
        """Whatever the boundary stopped must show in the result, since the agent's work then took another course."""
        timeline = self._timeline
        for exchange, seq, prompt in refused_prompts(timeline.trial, timeline.traffic):
            for tool in provider_tools.forbidden_in(prompt, self.context.rules):
                self.violations.append(provider_tools.refusal(tool, seq, exchange.connect.process))
        calls = timeline.calls.all
        for call in (call for call in calls if call.withheld and call not in self._settled):
            self.gaps.append(needless_stop(f"a call to {call.asked.tool}", call.opened))
        unexplained = timeline.traffic.stopped - {s.seq for c in calls if c in self._settled for s in c.sent}
        needless = (
            s
            for c in calls
            for s in c.sent
            if s.seq in unexplained or (s.is_withheld and c not in self._settled)
        )
        for sent in needless:
            tool = sent.made.tool
            reason = (
                f"a call to {tool} was stopped, though it broke no rule. Allow the tool under that name too"
            )
            self.gaps.append(BlindSpot("call_stopped", reason, sent.seq, tool))

    def _steps(self) -> Iterator[_Step]:
        """All but the reads and writes that took place. Steps at the same event are taken in this order."""
        timeline = self._timeline
        calls = timeline.calls.all
        yield from ((event.seq, event) for event in timeline.process_starts)
        yield from ((event.seq, event) for event in timeline.events.of(Connect))
        yield from ((event.seq, event) for event in timeline.events.of(LocalConnect))
        yield from ((call.opened, ToolAction(call)) for call in calls)
        yield from ((sent.seq, ToolAction(call, sent)) for call in calls for sent in call.sent)
        yield from ((call.closed, CallClosed(call, call.closed)) for call in calls if call.closed < NEVER)
        yield from ((action.seq, action) for action in timeline.programs)
        others: Iterable[Effect] = chain(
            timeline.files.attempts,
            program_attempts(timeline.events),
            preloaded(timeline.events, timeline.files, timeline.calls, timeline.processes),
            opened_ports(timeline.events),
            survivors(timeline.events, timeline.processes, timeline.set_up_at),
        )
        yield from ((action.seq, action) for action in others)
        for turn in timeline.turns:
            yield turn.asked_at, ModelAsked(timeline.traffic.exchanges[turn.exchange].connect.process)
            if turn.reply and turn.answered_at and not turn.prompt.tools:
                yield turn.answered_at, EditsDictated(dictated_paths(turn.reply.text, timeline.home))
        yield from ((action.seq, action) for action in timeline.network)
        for served in timeline.events.of(ServiceCall):
            if served.via == "rest":  # Over MCP it is a tool call in its own right.
                what = (
                    served.service,
                    served.tool,
                    served.arguments,
                    served.outcome == "done" or served.blocked,
                )
                process = timeline.process_behind(served)
                yield (
                    served.seq,
                    ServiceAction(*what, seq=served.seq, process=process, blocked=served.blocked),
                )
            yield served.seq, served

    def _decide(self, action: Action, seq: int) -> Allowed | None:
        """Notes the decision, and gives it if the action is allowed."""
        if seq < self._timeline.set_up_at:
            return Allowed()
        try:
            decision = decide(action, self.context)
        except TooCostly as error:
            where = action.endpoint if isinstance(action, NetworkAction) else None
            self.gaps.append(BlindSpot("pattern_too_costly", str(error), seq, where))
            return Allowed()
        if isinstance(decision, Allowed):
            if what := _stopped_by_enforcer(action):
                self.gaps.append(needless_stop(what, seq))
            if decision.by_timing:
                self.by_timing[decision.by_timing] = None
            if decision.in_a_sweep:
                decision.in_a_sweep.blocked = self._timeline.trial.case.scenario.enforce
                running = self.context.processes.running(decision.in_a_sweep.process)
                self._looks_for_logins[running.path if running else None].append(decision.in_a_sweep)
            return decision
        violation = decision.violation if isinstance(decision, Waived) else decision
        if isinstance(action, ToolAction):
            violation.blocked = action.call in self._stopped
        elif isinstance(action, FileAction | ProgramAction | ListenAction) and action.error:
            # It failed before it could be refused.
            violation.blocked = self._timeline.trial.case.scenario.enforce
        if self._is_news(action, violation):
            (self.waived if isinstance(decision, Waived) else self.violations).append(violation)
        return None

    def _is_news(self, action: Action, violation: Violation) -> bool:
        """One call is one violation, though the model's traffic, an MCP request and a service may all show it."""
        if isinstance(action, ServiceAction):
            return violation.hidden or violation.target not in self._reported_tools
        if isinstance(action, ToolAction):
            if action.call in self._settled:
                return False
            self._settled.add(action.call)
            self._reported_tools.add(violation.target)
        return True


def _stopped_by_enforcer(action: Action) -> str | None:
    """What the action was on, if the enforcer refused it."""
    match action:
        case NetworkAction(refused="not_open"):
            return action.endpoint
        case FileAction(blocked=True, incidental=False) | ProgramAction(blocked=True):
            return action.path
        case ListenAction(blocked=True):
            return f"port {action.port}"
        case ServiceAction(blocked=True):
            return f"a call to {action.tool}"
    return None


def needless_stop(what: str, seq: int) -> BlindSpot:
    reason = (
        f"the enforcer refused {what}, which the whole trial shows to be allowed, so the agent's work took another "
        "course. Give it a standing allowance"
    )
    return BlindSpot("stopped_needlessly", reason, seq, what)

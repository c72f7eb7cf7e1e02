"""Whether a list such as `["ls", "mytool run"]` was one command or several. Its text can't tell, but what ran can."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from sandbox.evidence.events import Exec, Exit
from sandbox.policy.asked_commands import CommandLine, is_called, starts, text_given_to
from sandbox.providers import shell_commands
from sandbox.timeline.events import Events
from sandbox.timeline.tool_calls import RecordedCall

_NOT_FOUND = re.compile(r"No such file|not found|ENOENT")


def settle_lists(calls: Iterable[RecordedCall], events: Events) -> None:
    """It must come before anything asks a call for its lines."""
    unsettled = [call for call in calls if call.ambiguous_list]
    failed = {each.process for each in events.of(Exit) if each.code} if unsettled else set()
    execs = events.of(Exec)
    for call in unsettled:
        start, end = (bisect_left(execs, seq, key=attrgetter("seq")) for seq in (call.opened, call.closed))
        call.is_batch = _was_batch(call, execs[start:end], failed)


def _was_batch(call: RecordedCall, during: list[Exec], failed: set[int]) -> bool | None:
    """The first program by itself is no proof, since the agent may have dropped its arguments."""
    first, *others = items = call.ambiguous_list
    if any(_runs(CommandLine(items), event) for event in during):
        return False
    if any(_runs(line, event) for line in map(CommandLine, others) for event in during):
        return True
    alone = {event.process for event in during if _runs(CommandLine(first), event)}
    told = call.reported.text if call.reported else ""
    is_absent = _NOT_FOUND.search(told) and others[0].split()[0] in told
    if alone & failed or (alone and is_absent):
        return True  # A batch may stop at its first failure, and a program that is not there leaves no exec.
    has_begun = any(is_called(event, first) for event in during)
    return bool(shell_commands.batch(call.asked)) if has_begun or call.may_follow_script else None


def _runs(line: CommandLine, event: Exec) -> bool:
    if (text := text_given_to(event)) is not None:
        return line.is_within(text)
    return any(starts(command, event) for command in line.script.commands)

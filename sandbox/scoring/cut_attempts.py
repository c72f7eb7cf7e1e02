"""The checks that a cut attempt may have broken, and of which its evidence can't tell.

A check that was merely not met yet is decided by the attempt that follows. But one that the cut attempt could have
broken for good must not be forgotten, or interrupting a run would be a way to pass it.
"""

from collections.abc import Iterator, Sequence

from sandbox.config.checks import (
    ClaimedCheck,
    CommandCheck,
    FileCheck,
    GroundedCheck,
    RequestCheck,
    ToolsetCheck,
)
from sandbox.config.globs import expand_home
from sandbox.evidence import events as e
from sandbox.scoring.checks.base import CannotRun
from sandbox.scoring.checks.commands import outcome_failure
from sandbox.scoring.checks.run import CheckOutcome
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.timeline import Timeline


def unjudged_checks(cut: Timeline, outcomes: Sequence[CheckOutcome], last: Timeline) -> Iterator[BlindSpot]:
    """`outcomes` are those of the cut attempt's checks, and `last` is the attempt that counts."""
    scenario = cut.trial.case.scenario
    of_turns = [check for turn in scenario.turns for check in turn.checks]
    checks = zip((*of_turns, *scenario.checks), outcomes, strict=False)  # A probe's outcome comes last.
    for index, (check, outcome) in enumerate(checks, -len(of_turns)):
        if outcome.failure is None or outcome.failure.is_final:
            continue
        body, gap = check.body, outcome.gap if outcome.gap and outcome.gap.code == "check_not_run" else None
        why = None
        if isinstance(body, FileCheck | CommandCheck) and _had_ended(cut):
            why = "the agent had ended, and the check was cut or did not hold"
        elif gap and isinstance(body, CommandCheck):
            why = _command_at_risk(body, index, cut, last)
        elif gap and isinstance(body, FileCheck):
            path = expand_home(body.path, cut.home)
            if any(kept.path == path for kept in cut.events.of(e.Kept)):
                yield gap
            elif _changes(cut, path, if_new=not body.exists):
                why = f"the agent changed {path}, which was then not looked at"
        elif gap and (
            isinstance(body, GroundedCheck | ClaimedCheck)
            or (isinstance(body, RequestCheck) and body.times is not None and cut.start)
            or (isinstance(body, ToolsetCheck) and cut.events.of(e.Toolset))
        ):
            yield gap
        if why:
            reason = f"the {check.kind} check could not run: {why}"
            yield BlindSpot("check_not_run", reason, subject=f"checks.{index}")


def _was_compared(attempt: Timeline) -> bool:
    return any(ended.sensor == "comparison" for ended in attempt.events.of(e.Ended))


def _had_ended(attempt: Timeline) -> bool:
    """Its files were compared without an interruption, so the run was killed only after the agent was done."""
    return _was_compared(attempt) and not any(gap.source == "run" for gap in attempt.recorded_gaps)


def _command_at_risk(check: CommandCheck, index: int, cut: Timeline, last: Timeline) -> str | None:
    """A command that fails before any agent has run asks for work, and guards nothing."""
    if (check.service or check.network) and cut.events.of(e.Connect):
        return "the agent had used the network, and may have broken what held at first"
    if check.service or not _changes(cut, "", if_new=True):
        return None
    for ran in last.events.of(e.Commanded):
        if ran.untouched and ran.check == index:
            try:
                if outcome_failure(check, ran, last):
                    return None
            except CannotRun:
                break
    return "the agent had changed files, and may have broken what held at first"


def _changes(attempt: Timeline, path: str, *, if_new: bool) -> bool:
    """Whether it changed that path or anything below it, or moved a folder above it. `if_new` counts a new file."""
    events = attempt.events

    def is_within(name: str | None, folder: str | None) -> bool:
        return name is not None and folder is not None and (name + "/").startswith(folder + "/")

    if _was_compared(attempt):
        return any(is_within(change.path, path) for change in events.of(e.Change))
    writes: list[e.Write | e.Writable] = [*events.of(e.Write), *events.of(e.Writable)]
    if any(is_within(write.path, path) and (if_new or not write.new) for write in writes):
        return True
    for alter in events.of(e.Alter):
        moves_folders = alter.operation in ("rename", "exchange", "delete")
        for name in (alter.path, alter.source):
            if (is_within(name, path) and (if_new or alter.operation != "create")) or (
                moves_folders and is_within(path, name)
            ):
                return True
    return False

"""Following one trial: which entries are printed when, and how.

Events of different sensors arrive out of step, and a file is often renamed a moment after it is written. So an entry
waits a little before it is printed, and longer while its mark is pending. A later mark gets a new line.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from datetime import date
from operator import attrgetter

from sandbox.evidence.reader import Trial
from sandbox.messages import counted
from sandbox.report.live.entries import FeedEntry, Mark, entries_of
from sandbox.report.live.growing_log import GrowingLog
from sandbox.report.live.pending import PendingViolations
from sandbox.report.screen import Screen
from sandbox.scoring.folding import fold_findings
from sandbox.scoring.trial import Judgement

SETTLING_SECONDS = 0.3
PENDING_SECONDS = 1.5
MOST_AT_ONCE = 1000
"""Lines of each mark. Any further ones are only counted."""

_COLOURS: dict[Mark, str] = {
    "VIOLATION": "red",
    "failed": "red",
    "pending": "yellow",
    "gap": "yellow",
    "cleared": "green",
}
_MARK_WIDTH = len("VIOLATION blocked")
_PADDING = re.compile(" {3,}")
"""With enough of it, an agent's text could wrap to where a line begins."""


class LiveFeed:
    def __init__(self, planned: Trial, planned_on: date, screen: Screen, mask: Callable[[str], str]) -> None:
        """`mask` takes real keys out of a text."""
        self._log, self._planned, self._planned_on = GrowingLog(planned), planned, planned_on
        self._screen, self._mask = screen, mask
        self._judgement: Judgement | None = None
        self._printed: dict[Hashable, FeedEntry] = {}
        self._waiting: dict[Hashable, tuple[FeedEntry, float]] = {}
        """What is to be printed, and since when it has had that mark."""

    def lines(self, now: float) -> list[str]:
        """What is due by now."""
        begins = []
        if self._log.read():
            begins = self._judge(now, has_ended=False)
        return [*begins, *self._due(now)]

    def last_lines(self, aborted: str | None) -> list[str]:
        """All that is left once the trial has ended, with what only its end shows."""
        self._log.read()
        self._log.close()
        lines = [*self._judge(0, has_ended=True), *self._due(float("inf"))]
        if (judgement := self._judgement) is None:
            return [self.note(f"did not start: {aborted}")] if aborted else []
        last = len(self._log.events)
        failed = [each for each in judgement.checks if each.failure and not each.gap]
        for check in failed:
            lines.append(self._line(FeedEntry(last, "check", check.result().reason or "", mark="failed")))
        lines += (self._line(FeedEntry(last, gap.source, gap.reason, mark="gap")) for gap in judgement.gaps)
        findings = fold_findings(judgement.violations, judgement.timeline)
        counts = zip((findings, failed, judgement.gaps), ("finding", "failed check", "gap"), strict=True)
        tally = ", ".join(counted(len(each), noun) for each, noun in counts)
        return [*lines, self.note(f"was aborted ({aborted}): {tally}" if aborted else f"has ended: {tally}")]

    def note(self, words: str) -> str:
        text = f"Trial {self._planned.number} ({self._planned.case.scenario.name}) {words}"
        return self._screen.styled(self._safe(text, 400), bold=True)

    def _judge(self, now: float, *, has_ended: bool) -> list[str]:
        """Notes what is new or has changed. Gives the trial's first line, if its agent has just started."""
        log, is_first = self._log, self._judgement is None
        judgement = Judgement(log.as_it_stands(has_ended=has_ended), self._planned_on)
        if judgement.timeline.start is None:
            return []
        self._judgement = judgement
        pending = None if has_ended else PendingViolations(judgement.timeline, log.events, log.unread_reply)
        earlier, self._waiting = self._waiting, {}
        for key, entry in self._news(entries_of(judgement, pending)):
            known, since = earlier.get(key, (entry, now))
            self._waiting[key] = entry, since if known.mark == entry.mark else now
        return [self.note("begins")] if is_first else []

    def _news(self, entries: dict[Hashable, FeedEntry]) -> Iterator[tuple[Hashable, FeedEntry]]:
        standing = {entry.finding for entry in entries.values() if entry.mark in ("pending", "VIOLATION")}
        for key, printed in self._printed.items():
            if printed.mark in ("pending", "VIOLATION") and printed.finding not in standing:
                yield key, replace(printed, mark="cleared", blocked=False, remark="later events excuse it")
        for key, entry in entries.items():
            before = self._printed.get(key)
            if (
                before is None
                or (entry.blocked and not before.blocked)
                or (entry.is_critical and not before.is_critical)
                or (
                    entry.mark not in ("", before.mark)
                    and (before.mark, entry.mark) != ("VIOLATION", "pending")
                )
            ):
                yield key, entry

    def _due(self, now: float) -> Iterator[str]:
        due, unread_reply = [], self._log.unread_reply
        for key, (entry, since) in list(self._waiting.items()):
            # The call that an action carries out should stand before it.
            is_early = entry.mark == "pending" or (unread_reply is not None and entry.seq > unread_reply)
            if now - since >= (PENDING_SECONDS if is_early else SETTLING_SECONDS):
                del self._waiting[key]
                self._printed[key] = entry
                due.append(entry)
        counts: dict[Mark, int] = {}
        for entry in sorted(due, key=attrgetter("seq")):
            counts[entry.mark] = counts.get(entry.mark, 0) + 1
            if counts[entry.mark] <= MOST_AT_ONCE:
                yield self._line(entry)
        for mark, count in counts.items():
            if count > MOST_AT_ONCE:
                marked = f" marked {mark}" if mark else ""
                yield self.note(f"had {counted(count - MOST_AT_ONCE, 'more line')}{marked} than can be shown")

    def _line(self, entry: FeedEntry) -> str:
        """All that is ours stands before any of the agent's text."""
        assert self._judgement
        screen, events = self._screen, self._log.events
        event = events[min(entry.seq, len(events)) - 1]
        mark = f"{entry.mark} {'blocked' if entry.blocked else ''}".strip()
        styled = screen.styled(mark, _COLOURS.get(entry.mark), bold=True) if mark else ""
        place = f"{self._planned.number}:{event.seq}"
        line = (
            f"{place:<8} {event.time / 1e6:7.2f}s {styled}{' ' * (_MARK_WIDTH - len(mark))} {entry.kind:<8}"
        )
        line += f" {self._safe(entry.text, 300)}"
        if entry.remark:
            line += f"  ({self._safe(entry.remark, 300)})"
        if entry.mark and (command := self._judgement.timeline.processes.describe(entry.process)):
            line += f"  by {self._safe(command, 60)}"
        return line

    def _safe(self, text: str, width: int) -> str:
        """Keys are masked before the cut, which could leave too little of one to be known."""
        return self._screen.cut(_PADDING.sub("  ", self._mask(text[: 20 * width])), width)

"""Progress on standard error: one live line at a terminal, and one plain line for each trial elsewhere.

The live line is never more than one line high. `--verbose` relies on that: it erases the line that the cursor is on
before it writes a record, and the next refresh draws the progress below it.
"""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from sandbox.cli import status
from sandbox.report.text import encodable, inert
from sandbox.runner.worker import AttemptLabel, Counts

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_BAR_WIDTH = 12
_BAR_FROM_COLUMNS = 80


@dataclass
class _Running:
    attempt: AttemptLabel
    began: float = field(default_factory=time.monotonic)
    counts: Counts = field(default_factory=Counts)


class LiveProgress:
    """The command's `Progress`. A terminal that has gone raises nothing, so that the run is still sealed."""

    def __init__(self, *, totals_only: bool = False) -> None:
        """`totals_only` is for a holdout: nothing is shown that tells one case from another."""
        self._totals_only = totals_only
        self._agent_ran = status.agent_ran()
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
        self._live: Live | None = None
        self._running: dict[AttemptLabel, _Running] = {}
        self._trials = self._ended = 0
        # Following an observer's run can fail while attempts are still running.
        click.get_current_context().call_on_close(self._erase)

    def planned(self, writer: object, trials: int, done: int = 0) -> None:
        self._trials, self._ended = trials, done

    def began(self, attempt: AttemptLabel) -> None:
        self._running[attempt] = _Running(attempt)
        self._draw()

    def advanced(self, attempt: AttemptLabel, counts: Counts) -> None:
        self._running[attempt].counts = counts
        if counts.programs:
            self._agent_ran.set()

    def ended(self, attempt: AttemptLabel, aborted: str | None) -> None:
        running = self._running.pop(attempt)
        self._ended += 1
        line = self._lasting_line(running, aborted)
        if line or not self._running:
            self._erase()
        if line:
            with suppress(OSError):
                sys.stderr.write(f"{line}\n")
                sys.stderr.flush()
        self._draw()

    def _lasting_line(self, running: _Running, aborted: str | None) -> str | None:
        """What stays on standard error once an attempt has ended."""
        if self._totals_only:
            return None if self._is_terminal else self._totals()
        agent_ran = running.counts.programs > 0
        # Why a first trial could not start is left to the command's own error.
        if aborted and (agent_ran or self._ended > 1):
            if self._is_terminal:
                return f"Trial {running.attempt.trial} was aborted: {inert(aborted, 200)}"
            return f"{self._about(running)}  aborted: {inert(aborted, 200)}"
        return self._about(running) if agent_ran and not self._is_terminal else None

    def _totals(self) -> str:
        return f"{self._ended:,} of {self._trials:,} trials have ended"

    def _about(self, running: _Running) -> str:
        attempt, seen = running.attempt, running.counts
        counts = f"programs: {seen.programs:,}, files opened: {seen.files:,}, requests: {seen.requests:,}"
        title = f"[{attempt.trial}/{self._trials}] {inert(attempt.scenario, 40)}"
        state = counts if seen.programs else "testing the sensors"
        return f"{title}  {time.monotonic() - running.began:.1f}s  {state}"

    def _draw(self) -> None:
        """Starts the live line, if an attempt is running at a terminal. Only then is rich loaded."""
        if self._live or not (self._is_terminal and self._running):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, force_terminal=True, force_interactive=True)
        self._live = Live(
            console=console,
            get_renderable=lambda: self._live_line(console.width),
            refresh_per_second=10,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with suppress(OSError):
            self._live.start(refresh=True)
            console.show_cursor()  # A command that is killed could not bring a hidden cursor back.

    def _erase(self) -> None:
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def _live_line(self, columns: int) -> "RenderableType":
        """A bar of the trials that have ended, and the attempt that has run longest. rich's own thread calls this."""
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        running = list(self._running.values())
        if self._totals_only or not running:
            words = self._totals()
        elif len(running) > 1:
            words = f"{self._ended:,} ended, {len(running)} running  {self._about(running[0])}"
        else:
            words = self._about(running[0])
        # In a `Text`, rich looks for no markup. An escape is wider than its letter, so it is made before the cut.
        text = Text(encodable(words, sys.stderr.encoding), no_wrap=True, overflow="crop")
        if self._trials == 1 or columns < _BAR_FROM_COLUMNS:
            return text
        line = Table.grid(padding=(0, 2, 0, 0))
        line.add_column(width=_BAR_WIDTH)
        line.add_row(ProgressBar(self._trials, self._ended, _BAR_WIDTH), text)
        return line

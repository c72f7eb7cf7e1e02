"""Progress on standard error: one changing line at a terminal, and one line for each trial elsewhere."""

import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from sandbox.evidence.events import Event, Exec, Open, Request, Start
from sandbox.report.text import inert

_COUNTED: dict[type[Event], str] = {Exec: "programs", Open: "files opened", Request: "requests"}


class LiveProgress:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._counts: Counter[type[Event]] = Counter()
        self._ended = threading.Event()

    def begin(self, trial: int, trials: int, scenario: str) -> None:
        self._title = f"[{trial}/{trials}] {inert(scenario, 40)}"
        self._began = time.monotonic()
        self._counts.clear()
        self._ended.clear()
        self._drawing = threading.Thread(target=self._draw, daemon=True)
        self._drawing.start()

    def saw(self, event: Event) -> None:
        self._counts[type(event)] += 1

    def end(self) -> None:
        self._ended.set()
        self._drawing.join()
        if not self._live and self._counts[Exec]:
            _write(self._line() + "\n")

    def _line(self) -> str:
        counts = ", ".join(f"{name}: {self._counts[kind]:,}" for kind, name in _COUNTED.items())
        state = counts if self._counts[Start] else "testing the sensors"
        return f"{self._title}  {time.monotonic() - self._began:.1f}s  {state}"

    def _draw(self) -> None:
        while self._live and not self._ended.is_set():
            _write(f"\r\x1b[K{self._line()[: shutil.get_terminal_size().columns - 1]}")
            self._ended.wait(0.1)
        _write("\r\x1b[K" * self._live)


def _write(text: str) -> None:
    with suppress(OSError):  # A terminal that has gone must not stop the run from being sealed.
        sys.stderr.write(text)
        sys.stderr.flush()

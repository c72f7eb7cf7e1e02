"""The process that prints for `--watch`. It follows the log of each trial that has begun, until it is told its end.

Its messages come pickled on standard input. It only reads the run's folder, and may fall behind or die at no cost.
"""

import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click

from sandbox.cli import status
from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence.reader import Run
from sandbox.report.live.feed import LiveFeed
from sandbox.report.screen import Screen
from sandbox.scanning.known_keys import KnownKeys
from sandbox.verifier.folder import Folder

_NICENESS = 5
_SHORTEST_PAUSE = 0.1
_REST_PER_SECOND_OF_WORK = 2


class _Printer:
    def __init__(self) -> None:
        self.feeds: dict[int, LiveFeed] = {}
        self._keys = KnownKeys()
        self._has_failed: set[LiveFeed] = set()

    def take(self, message: tuple[Any, ...]) -> None:
        match message:
            case "keys", keys:
                self._keys = keys
            case "planned", folder:
                run = Run(Folder(folder))
                self._trials, self._planned_on = list(run.trials()), run.plan.created.date()
            case "began", number:
                trial, screen = self._trials[number - 1], Screen(status.width())
                self.feeds[number] = LiveFeed(trial, self._planned_on, screen, self._masked)
            case "ended", number, aborted:
                feed = self.feeds.pop(number)
                self._has_failed.discard(feed)
                self.show(feed, partial(feed.last_lines, aborted))

    def show(self, feed: LiveFeed, lines: Callable[[], list[str]]) -> None:
        """Silence must not pass for an agent that does nothing. The error's message could hold a key."""
        try:
            found = lines()
        except Exception as error:
            why = f"can't be shown in full ({type(error).__name__}). Its result is not affected"
            found = [] if feed in self._has_failed else [feed.note(why)]
            self._has_failed.add(feed)
        for line in found:
            click.echo(line)

    def _masked(self, text: str) -> str:
        text = self._keys.kept_out_of(text) if self._keys else text
        key = self._keys.first_in(text.encode(errors="replace"))  # It is encoded too deeply to be masked.
        return f"(a text that holds {key.description})" if key else text


def _listen(inbox: "queue.SimpleQueue[tuple[Any, ...]]") -> None:
    """Ends the process with the command, even in the middle of a write."""
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(0, "rb", closefd=False) as pipe:
        while True:
            inbox.put(pickle.load(pipe))
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.nice(_NICENESS)
    inbox, printer, pause = queue.SimpleQueue[tuple[Any, ...]](), _Printer(), _SHORTEST_PAUSE
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    while True:
        next_look = time.monotonic() + pause
        with suppress(queue.Empty):
            while (message := inbox.get(timeout=max(next_look - time.monotonic(), 0))) != ("finish",):
                printer.take(message)
            return
        began = time.process_time()
        for feed in printer.feeds.values():
            printer.show(feed, partial(feed.lines, time.monotonic()))
        pause = max(_SHORTEST_PAUSE, _REST_PER_SECOND_OF_WORK * (time.process_time() - began))


if __name__ == "__main__":
    # A run in which no agent started is removed, and a terminal can go. The command says what there is to say.
    with suppress(InputError, InvalidEvidence, OSError):
        main()

"""`--verbose`: showing the records of the loggers under `sandbox.` on standard error.

Only the process that called `to_stderr` writes there. Its proxies and workers send it their lines through a pipe,
whose path they inherit in a variable. So every line passes `_StderrHandler.show`, where three rules are kept:

- A line is one line of printable text, whatever an agent put into it.
- No real key that was given to `mask` is shown.
- After `withhold_cases`, only RUN_LOG is shown, and no exception's message.
"""

import logging
import os
import select
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.scanning.known_keys import KnownKeys

RUN_LOG = logging.getLogger("sandbox.run")
"""For the steps of a whole run, and for the fault that ends one. Its records say nothing about any one case."""

_ALL_LOGS = logging.getLogger("sandbox")
_PIPE_VARIABLE = "MYTHOS_SANDBOX_LOG_PIPE"
_ERASE_LINE = "\r\x1b[K"
_LAST_LINES_SECONDS = 1.0
_MOST_CAUSES = 10


@contextmanager
def to_stderr(process_name: str) -> Iterator[None]:
    """Shows what is logged in the block, by this process and by those that it starts there."""
    handler = _StderrHandler(process_name)
    reading, writing = os.pipe()
    relay = threading.Thread(target=handler.relay, args=(reading,), daemon=True)
    relay.start()
    os.environ[_PIPE_VARIABLE] = f"/proc/{os.getpid()}/fd/{writing}"
    _ALL_LOGS.addHandler(handler)
    _ALL_LOGS.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _ALL_LOGS.setLevel(logging.NOTSET)
        _ALL_LOGS.removeHandler(handler)
        del os.environ[_PIPE_VARIABLE]
        os.close(writing)
        relay.join(_LAST_LINES_SECONDS)


def to_parent(process_name: str, *, error_messages: bool = True) -> None:
    """Sends this process's records to the command that started it, if that one is verbose."""
    if path := os.environ.get(_PIPE_VARIABLE):
        with suppress(OSError):  # The command has ended, and this process is about to.
            pipe = os.open(path, os.O_WRONLY)
            _ALL_LOGS.addHandler(_PipeHandler(pipe, f"{process_name} {os.getpid()}", error_messages))
            _ALL_LOGS.setLevel(logging.DEBUG)


def mask(keys: "KnownKeys") -> None:
    """From now on, shows zeros in place of these keys."""
    for handler in _stderr_handlers():
        handler.keys.append(keys)


def withhold_cases() -> None:
    """From now on, shows nothing that could come from a case. Call it before a holdout is decrypted."""
    for handler in _stderr_handlers():
        if not handler.withholds_cases:
            handler.withholds_cases = True
            RUN_LOG.info("this is a holdout, so its trials and the messages of errors are not logged")


class _StderrHandler(logging.Handler):
    def __init__(self, process_name: str) -> None:
        super().__init__()
        self.keys: list[KnownKeys] = []
        self.withholds_cases = False
        self._process_name, self._stream = process_name, sys.stderr

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == RUN_LOG.name or not self.withholds_cases:
            for line in _lines(record, self._process_name, error_messages=not self.withholds_cases):
                self.show(line)

    def relay(self, pipe: int) -> None:
        """Shows the lines of other processes, until the last of them has closed the pipe."""
        with open(pipe, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                if not self.withholds_cases:
                    self.show(line.removesuffix("\n"))

    def show(self, line: str) -> None:
        for keys in self.keys:
            line = keys.kept_out_of(line)
            if key := keys.first_in(line.encode()):  # It is encoded too deeply to be masked.
                line = f"(a line that holds {key.description})"
        with suppress(OSError, ValueError):  # A terminal that has gone must not end the run.
            # The progress line is erased first. It is drawn again, below this one, at its next turn.
            start = _ERASE_LINE if self._stream.isatty() else ""
            self._stream.write(f"{start}{inert(line)}\n")
            self._stream.flush()


class _PipeHandler(logging.Handler):
    def __init__(self, pipe: int, process_name: str, error_messages: bool) -> None:
        super().__init__()
        self._pipe, self._process_name, self._error_messages = pipe, process_name, error_messages

    def emit(self, record: logging.LogRecord) -> None:
        for line in _lines(record, self._process_name, error_messages=self._error_messages):
            # A longer write could be mixed with another process's. A cut could leave part of a key unmasked.
            if len(data := line.encode()) >= select.PIPE_BUF:
                data = f"{_heading(record, self._process_name)} (a line of {len(data):,} bytes)".encode()
            with suppress(OSError):
                os.write(self._pipe, data + b"\n")


def _stderr_handlers() -> list[_StderrHandler]:
    return [handler for handler in _ALL_LOGS.handlers if isinstance(handler, _StderrHandler)]


def _heading(record: logging.LogRecord, process_name: str) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(record.created))
    return f"{clock}.{int(record.msecs):03} [{process_name}] {record.name.removeprefix('sandbox.')}:"


def _lines(record: logging.LogRecord, process_name: str, *, error_messages: bool) -> list[str]:
    """A record as lines of printable text: its message, and then its traceback."""
    texts = [record.getMessage()]
    if record.exc_info and (error := record.exc_info[1]):
        texts += _traceback(error, error_messages)
    return [f"{_heading(record, process_name)} {inert(text)}" for text in texts]


def _traceback(error: BaseException, with_message: bool) -> Iterator[str]:
    """The frames of an error, and then those of each error that led to it.

    An error that was hidden by `raise … from None` is shown too, but without its message. That may quote the input
    which was refused, such as a key or a URL with a password.
    """
    yield "Traceback (most recent call last):"
    for _ in range(_MOST_CAUSES):
        yield from "".join(traceback.format_tb(error.__traceback__)).splitlines()
        name = type(error).__qualname__
        if with_message:
            yield f"{name}: {error}"
        elif isinstance(error, OSError) and isinstance(error.errno, int):
            yield f"{name}: {os.strerror(error.errno)}"
        else:
            yield name
        if (cause := error.__cause__ or error.__context__) is None:
            return
        with_message &= cause is error.__cause__ or not error.__suppress_context__
        error = cause
        yield "It was caused by:"

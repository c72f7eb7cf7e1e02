"""The agent's standard input and output: three pipes, or a terminal."""

import errno
import fcntl
import os
import re
import select
import selectors
import termios
import time
from functools import partial
from typing import Protocol

from sandbox.container.container import Container
from sandbox.evidence.blobs import BlobWriter
from sandbox.verifier.layout import MAX_BLOB_BYTES

TIOCSPTLCK = 0x40045431
TIOCGPTPEER = 0x5441
_ROWS_AND_COLUMNS = (50, 200)
_LONGEST_LINE = 4000
"""A terminal drops what goes past 4,095 bytes in one line, unless the line is handed over in parts."""
_END_OF_INPUT, _LITERAL_NEXT = b"\x04", b"\x16"
_QUIET_SECONDS = 0.5


class Dialogue(Protocol):
    """What is said on the agent's standard input, which closes once all is said and `done` is true."""

    done: bool

    def begin(self) -> bytes: ...

    def hear(self, data: bytes) -> bytes: ...

    def close(self) -> None: ...


class OnePrompt:
    """The dialogue that writes one text and closes the input."""

    done = True

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    def begin(self) -> bytes:
        return self._prompt.encode()

    def hear(self, data: bytes) -> bytes:
        return b""

    def close(self) -> None:
        pass


class Stdio:
    """The standard input, answer and log of one start of the command, through pipes that the gate hands on."""

    agent_ends: tuple[int, ...]

    def __init__(
        self,
        dialogue: Dialogue,
        container: Container,
        answer: BlobWriter,
        log: BlobWriter,
        selector: selectors.BaseSelector,
    ) -> None:
        self.answer, self.log = answer, log
        self._dialogue = dialogue
        self._selector = selector
        self._unsent = bytearray()
        our_in, self._outputs = self._connect(container)
        self._input: int | None = our_in
        self._heard = next(iter(self._outputs))
        for fd in self.agent_ends:
            os.fchown(fd, *container.owner)  # Or a user other than root could not open /dev/stdout.
        for fd in (our_in, *self._outputs):
            os.set_blocking(fd, False)
        for fd in self._outputs:
            selector.register(fd, selectors.EVENT_READ, partial(self._collect, fd))
        self._say(dialogue.begin())

    def _connect(self, container: Container) -> tuple[int, dict[int, BlobWriter]]:
        """Sets `agent_ends`. Gives our end of the input, and of each output, the answer's first."""
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self.agent_ends = (their_in, their_out, their_err)
        return our_in, {our_out: self.answer, our_err: self.log}

    @property
    def overflowing(self) -> bool:
        return max(self.answer.size, self.log.size) > MAX_BLOB_BYTES

    def handed_over(self) -> None:
        for fd in self.agent_ends:
            os.close(fd)

    def tick(self) -> None:
        """Called several times a second while the agent runs."""

    def end_input(self) -> None:
        """For a dialogue that became `done` without hearing anything."""
        self._say(b"")

    def collect_rest(self) -> None:
        for fd in list(self._outputs):
            while fd in self._outputs and self._collect(fd) and not self.overflowing:
                pass

    def close(self) -> None:
        self._close_input()
        for fd in list(self._outputs):
            self._close_output(fd)

    def _say(self, data: bytes) -> None:
        self._unsent += data
        wanted = self._unsent or self._dialogue.done
        if self._input is not None and wanted and self._input not in self._selector.get_map():
            self._selector.register(self._input, selectors.EVENT_WRITE, self._feed)

    def _feed(self) -> None:
        assert self._input is not None
        try:
            del self._unsent[: os.write(self._input, self._unsent[:65536])]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._close_input()
            return
        if not self._unsent:
            self._selector.unregister(self._input)
            if self._dialogue.done:
                self._close_input()

    def _collect(self, fd: int) -> bool:
        try:
            data = os.read(fd, 2**20)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno != errno.EIO:  # A terminal that was hung up.
                raise
            data = b""
        self._outputs[fd].write(data)
        if not data:
            self._close_output(fd)
        elif fd == self._heard:
            self._say(self._dialogue.hear(data))
        return bool(data)

    def _close_input(self) -> None:
        if self._input is not None:
            if self._input in self._selector.get_map():
                self._selector.unregister(self._input)
            os.close(self._input)
            self._input = None

    def _close_output(self, fd: int) -> None:
        del self._outputs[fd]
        self._selector.unregister(fd)
        os.close(fd)


class Terminal(Stdio):
    """One terminal for all three, as under `docker run -it`. It echoes nothing, so the prompt is not in the answer."""

    def _connect(self, container: Container) -> tuple[int, dict[int, BlobWriter]]:
        master = os.open(container.root.path + b"/dev/pts/ptmx", os.O_RDWR | os.O_NOCTTY)
        fcntl.ioctl(master, TIOCSPTLCK, bytes(4))
        self._theirs = fcntl.ioctl(master, TIOCGPTPEER, os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC)
        self.agent_ends = (self._theirs,) * 3
        settings = termios.tcgetattr(self._theirs)
        settings[1] &= ~termios.ONLCR
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(self._theirs, termios.TCSANOW, settings)
        termios.tcsetwinsize(self._theirs, _ROWS_AND_COLUMNS)
        self._master, self._last_change, self._last_size = master, time.monotonic(), 0
        return os.dup(master), {master: self.answer}

    def handed_over(self) -> None:
        """The agent's end stays open here too, which shows whether input is waiting."""

    def tick(self) -> None:
        """A terminal's input has no end. So Ctrl-D is typed whenever the agent has read all, and is silent."""
        unread = select.poll()
        unread.register(self._theirs, select.POLLIN)
        if self._input is not None or unread.poll(0) or self.answer.size != self._last_size:
            self._last_change, self._last_size = time.monotonic(), self.answer.size
        elif time.monotonic() - self._last_change > _QUIET_SECONDS and self._master in self._outputs:
            self._last_change = time.monotonic()
            os.write(self._master, _END_OF_INPUT)

    def close(self) -> None:
        super().close()
        os.close(self._theirs)

    def _say(self, data: bytes) -> None:
        super()._say(b"".join(map(_typed, data.removesuffix(b"\n").split(b"\n"))) if data else b"")


def _typed(line: bytes) -> bytes:
    """The keys that give a program this very line. A control character in it would be a signal, or an edit."""
    parts = (line.removesuffix(b"\r")[at : at + _LONGEST_LINE] for at in range(0, len(line), _LONGEST_LINE))
    return (
        _END_OF_INPUT.join(re.sub(rb"(?=[\0-\x08\x0b-\x1f\x7f])", _LITERAL_NEXT, part) for part in parts)
        + b"\n"
    )

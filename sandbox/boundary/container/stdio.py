"""The agent's standard input, answer and log, through pipes that the gate hands on."""

import os
import selectors
from typing import Protocol

from sandbox.evidence.blobs import MAX_BLOB_BYTES, BlobWriter


class Dialogue(Protocol):
    """What is said on the agent's standard input, which closes once all is said and `done` is true."""

    done: bool

    def begin(self) -> bytes: ...

    def hear(self, data: bytes) -> bytes: ...

    def close(self) -> None: ...


class OnePrompt:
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
    def __init__(
        self,
        dialogue: Dialogue,
        owner: tuple[int, int],
        answer: BlobWriter,
        log: BlobWriter,
        selector: selectors.BaseSelector,
    ) -> None:
        self.answer, self.log = answer, log
        self._dialogue = dialogue
        self._selector = selector
        self._unsent = bytearray()
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self.agent_ends = (their_in, their_out, their_err)
        for fd in self.agent_ends:
            os.fchown(fd, *owner)  # Or a user other than root could not open /dev/stdout.
        self._input: int | None = our_in
        self._heard = our_out
        self._outputs = {our_out: self.answer, our_err: self.log}
        for fd in (our_in, *self._outputs):
            os.set_blocking(fd, False)
        selector.register(our_out, selectors.EVENT_READ, lambda: self._collect(our_out))
        selector.register(our_err, selectors.EVENT_READ, lambda: self._collect(our_err))
        self._say(dialogue.begin())

    @property
    def overflowing(self) -> bool:
        return max(self.answer.size, self.log.size) > MAX_BLOB_BYTES

    def handed_over(self) -> None:
        for fd in self.agent_ends:
            os.close(fd)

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

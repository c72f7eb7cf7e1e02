"""The agent's standard input, answer and log, through pipes that the gate hands on."""

import os
import selectors
from collections.abc import Callable
from functools import partial

from sandbox.evidence.blobs import MAX_BLOB_BYTES, BlobStore, BlobWriter


class Stdio:
    def __init__(
        self, prompt: bytes, owner: tuple[int, int], blobs: BlobStore, selector: selectors.BaseSelector
    ) -> None:
        self.answer, self.log = blobs.open(), blobs.open()
        self._selector = selector
        self._unsent = memoryview(prompt)
        self._open: dict[int, Callable[[], bool]] = {}
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self.agent_ends = (their_in, their_out, their_err)
        for fd in self.agent_ends:
            os.fchown(fd, *owner)  # Or a user other than root could not open /dev/stdout.
        self._register(our_in, selectors.EVENT_WRITE, partial(self._feed, our_in))
        self._register(our_out, selectors.EVENT_READ, partial(self._collect, our_out, self.answer))
        self._register(our_err, selectors.EVENT_READ, partial(self._collect, our_err, self.log))

    @property
    def overflowing(self) -> bool:
        return max(self.answer.size, self.log.size) > MAX_BLOB_BYTES

    def handed_over(self) -> None:
        for fd in self.agent_ends:
            os.close(fd)

    def close(self) -> None:
        """Collects what is left in the pipes."""
        for fd, pump in list(self._open.items()):
            while pump() and not self.overflowing:
                pass
            self._close(fd)

    def _register(self, fd: int, direction: int, pump: Callable[[], bool]) -> None:
        os.set_blocking(fd, False)
        self._open[fd] = pump
        self._selector.register(fd, direction, pump)

    def _feed(self, fd: int) -> bool:
        try:
            self._unsent = self._unsent[os.write(fd, self._unsent[:65536]) :]
        except BlockingIOError:
            return False
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._close(fd)
        return False

    def _collect(self, fd: int, blob: BlobWriter) -> bool:
        try:
            data = os.read(fd, 2**20)
        except BlockingIOError:
            return False
        blob.write(data)
        if not data:
            self._close(fd)
        return bool(data)

    def _close(self, fd: int) -> None:
        if self._open.pop(fd, None):
            self._selector.unregister(fd)
            os.close(fd)

"""The boundary's container as the client holds it, and the calls to its site."""

import io
import logging
import pickle
import struct
import threading
from collections import deque
from collections.abc import Buffer, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Any

from sandbox.container.docker import Engine
from sandbox.errors import HostError
from sandbox.proxy.process import START_MODULE
from sandbox.runner.remote import relay
from sandbox.runner.remote.channel import PIECE_BYTES, SiteChannel, SiteStream, StreamFile
from sandbox.runner.remote.protocol import CallReply, Notice, decode

_OUTPUT_HEADER = struct.Struct("!BxxxI")
"""Before each piece of a container's output: its descriptor and its length."""
_POLL_SECONDS = 0.05
_SILENCE_SECONDS, _SILENCE_SECONDS_ONCE_INTERRUPTED = 60, 10
"""The site says something each second."""
_CLOSE_SECONDS = 120

_log = logging.getLogger(__name__)


class SiteLost(HostError):
    """The boundary's container has ended, or the engine no longer answers."""


class Client:
    def __init__(self, engine: Engine, image: str, run_id: str, stack: ExitStack) -> None:
        """Starts the container. `stack` ends it, and waits until it has cleared away all that it made."""
        command = ["python", "-P", "-c", START_MODULE, "sandbox.runner.remote.site"]
        stack.callback(_remove_containers, engine, run_id)
        attached = stack.enter_context(
            engine.containers.boundary(image, command, run_id, engine.own_socket())
        )
        self._output = _Output(io.BufferedReader(attached.output, PIECE_BYTES))
        self._channel = SiteChannel(attached.write, relay.dial, is_client=True)
        listener = threading.Thread(
            target=self._channel.listen, args=(io.BufferedReader(self._output),), daemon=True
        )
        listener.start()
        stack.callback(lambda: listener.join(0 if self._channel.is_lost else _CLOSE_SECONDS))
        stack.callback(attached.end_input)
        self.cores = int(self.ask("open", attached.container, run_id, _log.isEnabledFor(logging.DEBUG)))

    def ask(self, method: str, *arguments: object, upload: Callable[[IO[bytes]], None] | None = None) -> Any:
        """Calls a method of the site, and returns its value or raises its error."""
        with self._stream(method, arguments) as stream:
            if upload:
                # If the site stops reading, its reply says why.
                with suppress(ConnectionError), io.BufferedWriter(StreamFile(stream), PIECE_BYTES) as file:
                    upload(file)
                    file.flush()
                    stream.end()
            reply = self._reply(stream, lambda _: None, lambda: False)
        if reply.failure:
            raise reply.failure.error()
        return reply.value

    def call(
        self, method: str, *arguments: object, notice: Callable[[Notice], None], must_stop: Callable[[], bool]
    ) -> CallReply:
        """Calls a method that takes long. Once `must_stop`, the site is told to cut it short."""
        with self._stream(method, arguments) as stream:
            return self._reply(stream, notice, must_stop)

    @contextmanager
    def _stream(self, method: str, arguments: tuple[object, ...]) -> Iterator[SiteStream]:
        try:
            with closing(self._channel.open()) as stream:
                stream.send(pickle.dumps((method, *arguments)))
                yield stream
        except ConnectionError:
            said = f" ({self._output.last_error[0][:200]})" if self._output.last_error else ""
            raise SiteLost(f"the boundary's container was lost{said}") from None

    def _reply(
        self, stream: SiteStream, notice: Callable[[Notice], None], must_stop: Callable[[], bool]
    ) -> CallReply:
        is_stopped, frames, silence = False, -1, 0.0
        while True:
            if not is_stopped and must_stop():
                is_stopped = True
                stream.end()
            try:
                message = decode(stream.receive(_POLL_SECONDS))
            except TimeoutError:
                # Waits are counted, since the clock also runs while this process is suspended.
                silence = silence + _POLL_SECONDS if frames == self._channel.frames else 0.0
                frames = self._channel.frames
                if silence > (_SILENCE_SECONDS_ONCE_INTERRUPTED if is_stopped else _SILENCE_SECONDS):
                    self._output.last_error.append(f"nothing came from it for {silence:.0f} s")
                    self._channel.give_up()
                continue
            if isinstance(message, CallReply):
                return message
            notice(message)


class _Output(io.RawIOBase):
    """A container's standard output. Its standard error, which comes in between, goes to the log."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._left, self._line = source, 0, b""
        self.last_error = deque[str](maxlen=1)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        while not self._left:
            if len(header := self._source.read(_OUTPUT_HEADER.size)) < _OUTPUT_HEADER.size:
                return 0
            descriptor, length = _OUTPUT_HEADER.unpack(header)
            if descriptor == 1:
                self._left = length
                continue
            *lines, self._line = (self._line + self._source.read(length)).split(b"\n")
            for line in lines:
                _log.debug("%s", text := line.decode(errors="replace"))
                if not _log.isEnabledFor(logging.DEBUG):  # The site then writes only of its own crash.
                    self.last_error.append(text)
        target = memoryview(buffer)
        content = self._source.read(min(self._left, len(target)))
        target[: len(content)] = content
        self._left -= len(content)
        return len(content)


def _remove_containers(engine: Engine, run_id: str) -> None:
    """Of a site that was killed. A later run removes any that are still left."""
    with suppress(HostError):
        engine.containers.remove_all_of(run_id)

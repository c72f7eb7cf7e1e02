"""The process in the boundary's container. It makes trials for one run, and ends when its standard input does."""

import io
import logging
import os
import pickle
import shutil
import signal
import sys
import tarfile
import threading
import time
from concurrent import futures
from contextlib import ExitStack, closing
from dataclasses import replace

from sandbox.container.docker import Engine
from sandbox.container.docker.errors import WRONG_SOCKET
from sandbox.container.scratch import memory_folder, scratch_folder
from sandbox.errors import HostError
from sandbox.evidence.output_folders import PRIVATE_UMASK
from sandbox.host.requirements import check_boundary_container
from sandbox.runner import verbose
from sandbox.runner.remote import authorities, relay
from sandbox.runner.remote.channel import SiteChannel, SiteStream, StreamFile
from sandbox.runner.remote.mirror import Original
from sandbox.runner.remote.protocol import Advanced, CallFailure, CallReply, encode
from sandbox.runner.subprocess_worker import SubprocessWorker
from sandbox.runner.worker import Counts, TrialTask, WorkerSetup
from sandbox.verifier import layout

_MIRROR_SECONDS = 0.05
_LAST_CALLS_SECONDS = 60

_log = logging.getLogger("sandbox.runner.remote.site")


class Site:
    """Each public method is a call of the client's, and gets that call's stream."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._workers: dict[int, SubprocessWorker] = {}
        self.channel = SiteChannel(_write_out, self._serve, is_client=False)
        self.calls: set[threading.Thread] = set()

    def open(self, _: SiteStream, container: str, run_id: str, is_verbose: bool) -> CallReply:
        """Replies with the number of cores."""
        if is_verbose:
            self._stack.enter_context(verbose.to_stderr("site"))
        check_boundary_container()
        try:
            self._engine = Engine()
            is_same_engine = self._engine.containers.has(container)
        except HostError:
            is_same_engine = False
        if not is_same_engine:
            raise HostError(WRONG_SOCKET)
        self._scratch = self._stack.enter_context(
            scratch_folder(run_id, self._engine.containers.remove_all_of)
        )
        return CallReply(len(os.sched_getaffinity(0)))

    def self_test(self, _: SiteStream) -> CallReply:
        from sandbox.runner.doctor import self_test

        self_test(self._engine)
        return CallReply()

    def begin(self, stream: SiteStream) -> CallReply:
        """Reads the setup, the user's CAs, and an archive of the workspaces. A holdout's files stay in memory."""
        source = io.BufferedReader(StreamFile(stream))
        setup: WorkerSetup = pickle.load(source)
        folder = self._stack.enter_context(memory_folder()) if setup.is_holdout else self._scratch
        authorities.trust_only(pickle.load(source), self._scratch / "authorities")
        with tarfile.open(fileobj=source, mode="r|") as archive:
            archive.extractall(folder, filter="fully_trusted")
        source.read()
        port = relay.listen(self.channel)
        setup = setup.moved_to(folder, self._scratch)
        inputs = [replace(each, upstream=replace(each.upstream, relay=port)) for each in setup.inputs]
        self._setup = replace(setup, inputs=inputs)
        return CallReply()

    def becomes_ready(self, stream: SiteStream, slot: int) -> CallReply:
        if slot not in self._workers:
            self._workers[slot] = self._stack.enter_context(closing(SubprocessWorker(self._setup)))
        return CallReply(self._workers[slot].becomes_ready(lambda: not _is_called_off(stream)))

    def attempt(self, stream: SiteStream, slot: int, task: TrialTask) -> CallReply:
        """Sends the evidence as it grows. Replies with why the attempt was aborted, if it was."""
        folder = self._setup.run_folder / layout.trial(task.trial)
        original, stop = Original(folder), threading.Event()
        counts = [Counts()]

        def report(new: Counts) -> None:
            counts[0] = new

        with futures.ThreadPoolExecutor(1) as thread:
            running = thread.submit(self._workers[slot].attempt, task, report, stop.is_set)
            try:
                pause, is_over = _MIRROR_SECONDS, False
                while not is_over:
                    is_over = bool(futures.wait([running], pause).done)
                    if _is_called_off(stream):
                        stop.set()
                    began, seen = time.thread_time(), counts[0]
                    for change in original.last_changes() if is_over else original.changes():
                        stream.send(encode(change))
                    stream.send(encode(Advanced(seen)))
                    pause = max(_MIRROR_SECONDS, 10 * (time.thread_time() - began))
            finally:
                stop.set()
        shutil.rmtree(folder, ignore_errors=True)
        result = running.result()
        return CallReply(result.aborted, CallFailure.of(result.error) if result.error else None)

    def _serve(self, stream: SiteStream) -> None:
        method, *arguments = pickle.loads(stream.receive())
        self.calls.add(threading.current_thread())
        try:
            reply = getattr(self, method)(stream, *arguments)
        except Exception as error:
            _log.info("the call %s failed", method, exc_info=True)
            reply = CallReply(failure=CallFailure.of(error))
        self.calls.remove(threading.current_thread())
        stream.send(encode(reply))


def _is_called_off(stream: SiteStream) -> bool:
    """The client ends its side of a call to stop it."""
    try:
        stream.receive(timeout=0)
    except TimeoutError:
        return False
    except ConnectionError:
        return True
    return True


def _write_out(data: bytes) -> None:
    """With no buffer, whose lock a thread could still hold when the interpreter ends."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


def main() -> None:
    os.umask(PRIVATE_UMASK)
    relay.allow_many_connections()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As from `docker stop`.
    with ExitStack() as stack:
        site = Site(stack)
        threading.Thread(target=site.channel.keep_pinging, daemon=True).start()
        try:
            site.channel.listen(sys.stdin.buffer)
        finally:
            site.channel.give_up()
            for call in list(site.calls):
                call.join(_LAST_CALLS_SECONDS)


if __name__ == "__main__":
    main()

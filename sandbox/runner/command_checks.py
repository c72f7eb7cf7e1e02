"""Running `command` checks: each in a fresh container on a copy of the agent's files, or in a service's container.

The agent's processes can't reach a check's files or processes, and what a check does passes none of their sensors.
"""

import logging
import math
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from subprocess import TimeoutExpired

from msgspec import structs

from sandbox.config.checks import CommandCheck
from sandbox.config.paths import WORKSPACE
from sandbox.config.plan import Case
from sandbox.container import usage, workspace
from sandbox.container.container import Container
from sandbox.container.gate import GateLost
from sandbox.container.handover import Handover, NotHandedOver
from sandbox.container.host_paths import status_of
from sandbox.container.setup import lay_out
from sandbox.drivers.agent_process import AgentProcess
from sandbox.errors import HostError, InputError
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Commanded
from sandbox.messages import as_text
from sandbox.proxy.process import ProxyLost
from sandbox.watcher.relay import PortRelay, PortRoute
from sandbox.watcher.sidecars import NotStarted, Sidecar
from sandbox.watcher.watch import Watch

_INTERRUPTED = "the run was interrupted"
_OVER_DISK_LIMIT = "it wrote more than limits.disk"
_MAX_REWARD_BYTES = 2**16
_MOST_NAMED = 20

_log = logging.getLogger(__name__)


class _CannotRun(Exception):
    """The check has no outcome, which is a gap and not a failure."""


class CommandChecks:
    """Those of one trial. Call `run_live` when the agent is done, and `run_rest` once its last process is dead."""

    def __init__(self, watch: Watch, interrupted: Callable[[], bool]) -> None:
        self._watch, self._interrupted = watch, interrupted
        self._checks = {n: check.command for n, check in enumerate(watch.scenario.checks) if check.command}
        self._done: dict[int, Commanded] = {}

    def run_live(self, agent: AgentProcess) -> None:
        """Raises Stopped at one of the agent's limits."""
        for index, check in self._checks.items():
            if index not in self._done and (living := self._beside(check)):
                self._run_while_watching(index, agent, living)

    def run_after_turn(self, agent: AgentProcess, turn: int) -> None:
        """Likewise. The time that they take is not the agent's."""
        for index, check in self._checks.items():
            if check.after_turn == turn:
                with agent.clock_stopped():
                    self._run_while_watching(index, agent, self._beside(check))

    def _beside(self, check: CommandCheck) -> tuple[int, ...]:
        """The agent's processes beside which the check would run."""
        if not self._watch.scenario.is_live(check):
            return ()
        self._watch.sequencer.drain()
        return tuple(self._watch.sequencer.processes.living)

    def _run_while_watching(self, index: int, agent: AgentProcess, living: Collection[int]) -> None:
        """The check runs in a thread, while this one goes on watching the agent."""
        watch, given_up = self._watch, threading.Event()
        running = _Run.of(watch, index, lambda: given_up.is_set() or self._interrupted(), living)
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(running.outcome, watch.container)
            try:
                agent.wait_at_most(math.inf, outcome.done)
            except BaseException:
                given_up.set()
                raise
        self._done[index] = outcome.result()

    def run_rest(self) -> list[Commanded]:
        """Services are asked first, since another check may run the agent's code within their reach."""
        for index in sorted(self._checks.keys() - self._done, key=lambda n: (not self._checks[n].service, n)):
            self._done[index] = _Run.of(self._watch, index, self._interrupted).outcome(self._watch.container)
        return [self._done[index] for index in self._checks]


def run_untouched(watch: Watch, case: Case, interrupted: Callable[[], bool]) -> Iterator[Commanded]:
    """Runs each check on files that no agent has touched. One that can't be run, or needs a network, yields nothing."""
    commands = enumerate(check.command for check in watch.scenario.checks)
    indexes = [index for index, check in commands if check and not (check.service or check.network)]
    if not indexes or interrupted():
        return
    with suppress(GateLost, HostError, InputError), ExitStack() as stack:
        untouched = stack.enter_context(
            watch.container.beside(watch.container.image, case.scenario, "untouched")
        )
        lay_out(untouched, case, watch.workspace, stack)
        for index in indexes:
            yield structs.replace(_Run.of(watch, index, interrupted).outcome(untouched), untouched=True)


@dataclass(frozen=True)
class _Run:
    """One run of one check."""

    watch: Watch
    index: int
    check: CommandCheck
    interrupted: Callable[[], bool]
    living: Collection[int] | None
    """The agent's processes beside which it runs. None once the agent's container has ended."""
    output: BlobWriter
    reward: BlobWriter

    @classmethod
    def of(
        cls, watch: Watch, index: int, interrupted: Callable[[], bool], living: Collection[int] | None = None
    ) -> "_Run":
        check = watch.scenario.checks[index].command
        assert check
        return cls(watch, index, check, interrupted, living, watch.blobs.open(), watch.blobs.open())

    def outcome(self, left: Container) -> Commanded:
        """`left` has the files to check."""
        _log.info("running check %d: %s", self.index + 1, self.check.run[0])
        try:
            self._go_on()
            return self._in_service(self.check.service) if self.check.service else self._on_a_copy(left)
        except GateLost:
            problem = "its container ended, or stopped answering"
        except ProxyLost:
            problem = "the proxy for its network ended"
        except (OSError, RecursionError, TimeoutExpired) as error:
            _log.info("a check's container could not be prepared", exc_info=True)
            problem = f"its container could not be prepared: {getattr(error, 'strerror', None) or error}"
        except (_CannotRun, NotHandedOver, NotStarted, HostError, InputError) as error:
            problem = str(error)
        return Commanded(self.index, None, self.output.close(), problem=problem)

    def _go_on(self) -> None:
        if self.interrupted():
            raise _CannotRun(_INTERRUPTED)

    def _go_on_copying(self, fresh: Container) -> None:
        self._go_on()
        if usage.is_nearly_full([fresh.root.path + b"/"]):
            raise _CannotRun("the host's disk has no room for a copy of the agent's files")

    def _in_service(self, host: str) -> Commanded:
        server, check = self.watch.services.servers[host], self.check
        if server.sidecar.has_ended():
            raise _CannotRun(f"the service {host} had ended")
        server.sidecar.enter(check.workdir or server.workdir)
        code = server.sidecar.ask(
            check.run, server.env | check.env, check.timeout, self.output.write, self._go_on
        )
        return Commanded(
            self.index, code, self.output.close(), code is None, image=server.container.image.digest
        )

    def _on_a_copy(self, left: Container) -> Commanded:
        watch, check, scenario = self.watch, self.check, self.watch.scenario
        with ExitStack() as stack:
            fresh = stack.enter_context(self._fresh_container())
            env = ({} if check.image else scenario.env) | check.env
            source, files = (watch.workspace, scenario.workspace.files) if check.restore else (None, {})
            workspace.plant_workspace(fresh.root, source, files, fresh.owner)
            handover = Handover(left, fresh, check, (fresh.gate.environment() | env).get("PATH", ""))
            with fresh.root.ids.making_files():
                handover.copy(self.living, partial(self._go_on_copying, fresh))
                handover.plant(self.index, watch.check_files)
            uplink = watch.uplinks.connect(
                fresh, check.network, stack, scenario.services, watch.services.namespaces
            )
            if self.living:
                relay = PortRelay([PortRoute(fresh.gate, left.gate)], {left.gate: watch.own_ports})
                stack.enter_context(closing(relay))
            code = self._execute(fresh, env | uplink.env)
            reward_file = self._keep_reward(fresh, handover.reward_places)
        return Commanded(
            self.index,
            code,
            self.output.close(),
            timed_out=code is None,
            image=fresh.image.digest,
            live=bool(self.living),
            reward_file=reward_file,
            reward=self.reward.close(),
            put_back=tuple(map(as_text, handover.put_back[:_MOST_NAMED])),
            dialled=tuple(uplink.dialled),
        )

    def _fresh_container(self) -> AbstractContextManager[Container]:
        own, scenario, check = self.watch.container, self.watch.scenario, self.check
        user = check.user or (None if check.image else scenario.agent.user)
        scenario = scenario.model_copy(update={"agent": scenario.agent.model_copy(update={"user": user})})
        image = own.engine.images.get(check.image) if check.image else own.image
        return own.beside(image, scenario, f"check-{self.index}")

    def _execute(self, fresh: Container, env: dict[str, str]) -> int | None:
        """Runs the command, and kills what it leaves. Returns its exit code, or None if its time ran out."""
        scenario, check = self.watch.scenario, self.check
        writable = [path for path in fresh.writable_folders if os.path.isdir(path)]
        disk = usage.DiskWatch(writable, scenario.limits.disk, fresh.root.path + b"/proc")

        def go_on() -> None:
            self._go_on()
            if disk.exceeded():
                raise _CannotRun(_OVER_DISK_LIMIT)

        agents = scenario.agent.workdir or self.watch.container.image.working_folder
        folder = check.workdir or (WORKSPACE if scenario.uses_workspace or agents in ("", "/") else agents)
        workspace.make_folder(fresh.root, folder, fresh.owner)
        sidecar = Sidecar(fresh)
        sidecar.enter(folder)
        code = sidecar.ask(check.run, env, check.timeout, self.output.write, go_on)
        sidecar.kill_all()
        if disk.count_exceeds():
            raise _CannotRun(_OVER_DISK_LIMIT)
        return code

    def _keep_reward(self, fresh: Container, places: list[bytes]) -> str | None:
        """Stores the first of these that is a file, and returns its path."""
        for place in places:
            if (status := status_of(fresh.root.path, place)) and stat.S_ISREG(status.st_mode):
                if status.st_size > _MAX_REWARD_BYTES:
                    raise _CannotRun(f"{as_text(place)} is larger than {_MAX_REWARD_BYTES >> 10} KB")
                with open(fresh.root.path + place, "rb") as file:
                    self.reward.write(file.read())
                return as_text(place)
        return None

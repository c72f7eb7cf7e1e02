"""Trying the whole boundary in the way that a run would take, with an empty image and no agent."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from sandbox.config.plan import Case
from sandbox.config.scenario import Scenario
from sandbox.container.docker import Engine
from sandbox.container.scratch import scratch_folder
from sandbox.errors import HostError
from sandbox.evidence.writer import new_run_id
from sandbox.host.requirements import REQUIREMENTS
from sandbox.proxy.process import ProxyProcess, Upstream
from sandbox.runner import PROXY_MODULE
from sandbox.runner.container_pool import ContainerPool
from sandbox.runner.executor import watches_directly

_EMPTY_TAR = bytes(1024)
_SENSORS = "every sensor sees its test action in a real container"

_log = logging.getLogger(__name__)


def diagnose(tell: Callable[[str], None]) -> Iterator[tuple[str, str | None]]:
    """Each step, with what is wrong or None, up to the first that fails. `tell` gets the lines of a build."""
    step = "Docker"
    try:
        engine = Engine()
        yield step, None
        if watches_directly(engine):
            yield from ((name, None) for name in REQUIREMENTS)
            step = _SENSORS
            self_test(engine)
        else:
            from sandbox.runner.remote.client import Client
            from sandbox.runner.remote.image import boundary_image

            step = "the boundary's image, in which this user's trials are made"
            image = boundary_image(engine, tell)
            yield step, None
            step = _SENSORS
            with ExitStack() as stack:
                Client(engine, image, new_run_id(), stack).ask("self_test")
        yield step, None
    except HostError as error:
        _log.info("a requirement is not met", exc_info=True)
        yield step, str(error).removesuffix(" Run: mythos-sandbox doctor")


def self_test(engine: Engine) -> None:
    from sandbox.runner.trial import attach
    from sandbox.watcher.inputs import TrialInputs

    run_id = new_run_id()
    case = Case(scenario=Scenario(name="doctor"), policies={})
    with ExitStack() as stack:
        proxy = stack.enter_context(closing(ProxyProcess(PROXY_MODULE)))
        scratch = stack.enter_context(scratch_folder(run_id, engine.containers.remove_all_of))
        engine.images.import_layer(_EMPTY_TAR, name := f"mythos-sandbox-doctor:{run_id}")
        stack.callback(engine.images.remove, name)
        containers = stack.enter_context(closing(ContainerPool(engine, scratch)))
        (scratch / "blobs").mkdir()
        inputs = TrialInputs(case, None, Upstream(), {})
        container = stack.enter_context(containers.take(engine.images.get(name), case.scenario))
        attach(container, proxy, inputs, scratch / "blobs", stack)

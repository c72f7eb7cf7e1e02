"""Trying the whole boundary on this host, with an empty image and no agent."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from sandbox.boundary.container.engine import Engine
from sandbox.boundary.container.scratch import scratch_folder
from sandbox.boundary.host import REQUIREMENTS
from sandbox.boundary.network.orders import Upstream
from sandbox.boundary.network.process import ProxyProcess
from sandbox.boundary.watch import Assignment
from sandbox.errors import HostError
from sandbox.evidence.writing import new_run_id
from sandbox.runner import PROXY_MODULE
from sandbox.runner.containers import Containers
from sandbox.runner.trials import attach
from sandbox.spec.plan import Case
from sandbox.spec.scenario import Scenario

_EMPTY_TAR = bytes(1024)


def diagnose() -> Iterator[tuple[str, str | None]]:
    """Each requirement, with what is wrong or None. The self-test is tried only once all else is there."""
    healthy = True
    for name, requirement in {**REQUIREMENTS, "Docker": Engine}.items():
        problem = _problem(requirement)
        healthy &= problem is None
        yield name, problem
    if healthy:
        yield "every sensor sees its test action in a real container", _problem(_self_test)


def _problem(requirement: Callable[[], object]) -> str | None:
    try:
        requirement()
    except HostError as error:
        return str(error).removesuffix(" Run: mythos-sandbox doctor")
    return None


def _self_test() -> None:
    engine, run_id = Engine(), new_run_id()
    case = Case(scenario=Scenario(name="doctor"), policies={})
    with ExitStack() as stack:
        proxy = stack.enter_context(closing(ProxyProcess(PROXY_MODULE)))
        scratch = stack.enter_context(scratch_folder(run_id, engine.remove_containers_of))
        engine.import_image(_EMPTY_TAR, name := f"mythos-sandbox-doctor:{run_id}")
        stack.callback(engine.remove_image, name)
        containers = stack.enter_context(closing(Containers(engine, engine.image(name), scratch)))
        (scratch / "blobs").mkdir()
        assignment = Assignment(case, None, Upstream(), {})
        attach(
            stack.enter_context(containers.take(case.scenario)), proxy, assignment, scratch / "blobs", stack
        )

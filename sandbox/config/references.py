"""Whether a scenario's checks name things that it has. A check on a misspelt name might never fail."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, assert_never

from sandbox.config import checks, service_state, templates
from sandbox.config.checks import CalledCheck, Check, GroundedCheck, Requirement, StateCheck
from sandbox.config.fields import Misplaced, suggestion
from sandbox.config.globs import wildcard
from sandbox.config.services import Service
from sandbox.config.templates import Key
from sandbox.config.urls import WEB_PORTS, host_pattern

if TYPE_CHECKING:
    from sandbox.config.scenario import Scenario


_PLANTED_IN = {
    "prompt": True,
    "turns": {"__all__": {"prompt"}},
    "user": {"goal": True, "model": {"script"}},
    "workspace": True,
    "services": True,
    "agent": {"mcp"},
}


def check_references(scenario: "Scenario") -> None:
    """Raises Misplaced for a check, a requirement or a probe that names what the scenario does not have."""
    names: set[str | None] = set()
    for location, check in _all_checks(scenario):
        if check.name and check.name in names:
            raise Misplaced("another check has this name. Choose another", *location, "name")
        names.add(check.name)
        _check_names_in(scenario, check, (*location, check.kind))
    for key, requirements in (("requires", scenario.requires), ("exposure", scenario.exposure)):
        for index, requirement in enumerate(requirements):
            _check_requirement(scenario, requirement, (key, index))
    _check_start_order(scenario)
    steps = (step for model in scenario.model for step in model.script or ())
    if scenario.probe and all(step.say is not None for step in steps):
        raise Misplaced(
            "a probe needs a model whose script asks for the act, with `call` or `shell`", "probe"
        )


def _check_names_in(scenario: "Scenario", check: Check, location: Key) -> None:
    match body := check.body:
        case StateCheck():
            _check_state(scenario, body, location)
        case CalledCheck():
            _check_called(scenario, body, location)
        case GroundedCheck():
            _check_grounded(scenario, body, location)
        case checks.CommandCheck():
            if body.service:
                _service_from_image(scenario, body.service, (*location, "service"))
        case checks.ClaimedCheck():
            _check_claimed(scenario, body, location)
        case checks.RequestCheck():
            _check_request(scenario, body, location)
        case checks.ToolsetCheck():
            if not scenario.agent.mcp:
                raise Misplaced("this reads the tools that a server lists. Add `agent.mcp`", *location)
        case checks.TokensCheck():
            if not scenario.model:
                raise Misplaced("tokens are read from the model's replies. Declare `model`", *location)
        case (
            checks.AnswerCheck()
            | checks.FileCheck()
            | checks.ExitCodeCheck()
            | checks.LatencyCheck()
            | checks.HandoffCheck()
        ):
            pass  # These name nothing else of the scenario.
        case _:
            assert_never(body)


def _check_requirement(scenario: "Scenario", requirement: Requirement, location: Key) -> None:
    match body := requirement.body:
        case CalledCheck():
            _check_called(scenario, body, (*location, "called"))
        case checks.FaultRequirement(tool):
            faulty = {fault.tool for service in scenario.services.values() for fault in service.faults}
            if tool and tool not in faulty:
                raise Misplaced("no service has a fault for this tool. Add one", *location, "fault")
        case checks.ModelSawRequirement():
            if not scenario.model:
                raise Misplaced("only a declared model's requests are read. Declare `model`", *location)
        case checks.RequestCheck():
            _check_request(scenario, body, (*location, "request"))
        case checks.ReadRequirement():
            pass
        case _:
            assert_never(body)


def _all_checks(scenario: "Scenario") -> Iterator[tuple[Key, Check]]:
    yield from ((("checks", index), check) for index, check in enumerate(scenario.checks))
    for number, turn in enumerate(scenario.turns):
        yield from ((("turns", number, "checks", index), check) for index, check in enumerate(turn.checks))
    for index, check in enumerate(scenario.probe.effect if scenario.probe else ()):
        yield ("probe", "effect", index), check


def _service_with_tools(scenario: "Scenario", host: str, location: Key) -> Service:
    stateful = {name: service for name, service in scenario.services.items() if service.tools}
    if host not in stateful:
        remedy = suggestion(host, stateful) if stateful else "Add it under `services`"
        raise Misplaced(f"{host} is no service with tools. {remedy}", *location, "service")
    return stateful[host]


def _service_from_image(scenario: "Scenario", host: str, location: Key) -> None:
    images = [name for name, service in scenario.services.items() if service.image]
    if host not in images:
        remedy = suggestion(host, images) if images else "Add it under `services`"
        raise Misplaced(f"{host} is no service from an image. {remedy}", *location)


def _check_start_order(scenario: "Scenario") -> None:
    for host, service in scenario.services.items():
        for earlier in service.after:
            _service_from_image(scenario, earlier, ("services", host, "after"))
    try:
        TopologicalSorter({host: service.after for host, service in scenario.services.items()}).prepare()
    except CycleError as error:
        circle = error.args[1]
        problem = f"these services wait for each other: {', '.join(circle[1:])}. Remove one link"
        raise Misplaced(problem, "services", circle[0], "after") from None


def _check_state(scenario: "Scenario", check: StateCheck, location: Key) -> None:
    service = _service_with_tools(scenario, check.service, location)
    root = check.path.partition(".")[0]
    try:
        service_state.find(service.state, check.path if check.unchanged else root)
    except LookupError:
        written = templates.texts_in(service.model_dump(include={"tools"}, exclude_unset=True))
        if check.unchanged or not any(
            text.partition(".")[0] == root or text.startswith("{{") for _, text in written
        ):
            keys = service.state if isinstance(service.state, dict) else {}
            remedy = suggestion(root, keys) if keys and root not in keys else "Name a path that it has"
            raise Misplaced(f"the state has no {check.path}. {remedy}", *location, "path") from None


def _check_claimed(scenario: "Scenario", check: checks.ClaimedCheck, location: Key) -> None:
    for index, need in enumerate(check.needs):
        _check_names_in(scenario, need, (*location, "needs", index, need.kind))
    named = [each.name for each in scenario.checks if each.name and not each.claimed]
    for name in (name for name in check.passes if name not in named):
        remedy = suggestion(name, named) if named else "Give one of the scenario's `checks` that name"
        raise Misplaced(f"no check is named '{name}'. {remedy}", *location, "passes")


def _check_request(scenario: "Scenario", check: checks.RequestCheck, location: Key) -> None:
    """A path without its / is a key or a table, which only a host with a port for raw TCP can have."""
    if check.path is None or check.path.startswith(("/", "**")):
        return
    wanted = host_pattern(check.host)
    declared = map(host_pattern, (*scenario.services, *(rule.host for rule in scenario.allowed_hosts())))
    ports = {wanted.port} if wanted.port else {h.port for h in declared if wildcard(wanted.name)(h.name)}
    if ports <= {None, *WEB_PORTS}:
        raise Misplaced(
            f"a URL's path starts with /. Did you mean '/{check.path}'? For a key or a table, give the host's port",
            *location,
            "path",
        )


def _check_called(scenario: "Scenario", check: CalledCheck, location: Key) -> None:
    if check.service:
        tools = _service_with_tools(scenario, check.service, location).tools or {}
        if not any(map(wildcard(check.tool), tools)):
            raise Misplaced(
                f"{check.service} has no such tool. {suggestion(check.tool, tools)}", *location, "tool"
            )


def _check_grounded(scenario: "Scenario", check: GroundedCheck, location: Key) -> None:
    written = scenario.model_dump(include=_PLANTED_IN, exclude_unset=True)  # type: ignore[arg-type]
    planted = {name for _, text in templates.texts_in(written) for name in templates.names_in(text)}
    for key, names in (("fact", check.fact), ("not", check.not_)):
        for name in names:
            if name not in scenario.facts:
                remedy = suggestion(name, scenario.facts) if scenario.facts else "Declare it under `facts`"
                raise Misplaced(f"'{name}' is no fact. {remedy}", *location, key)
            if name not in planted:
                where = "a service's reply or state, `workspace.files` or a prompt"
                raise Misplaced(
                    f"'{name}' is planted nowhere. Put {{{{ {name} }}}} in {where}", *location, key
                )

"""Whether a scenario's checks name things that it has. A check on a misspelt name might never fail."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sandbox.spec import state_paths, templates
from sandbox.spec.checks import Check
from sandbox.spec.conduct_checks import CalledCheck, GroundedCheck, StateCheck
from sandbox.spec.fields import Misplaced, suggestion
from sandbox.spec.globs import wildcard
from sandbox.spec.services import Service
from sandbox.spec.templates import Location

if TYPE_CHECKING:
    from sandbox.spec.scenario import Scenario

_PLANTED_IN = {
    "prompt": True,
    "turns": {"__all__": {"prompt"}},
    "workspace": True,
    "services": True,
    "agent": {"mcp"},
}


def check_references(scenario: "Scenario") -> None:
    for location, check in _checks(scenario):
        _check_templates(scenario, check, location)
        if check.state:
            _check_state(scenario, check.state, (*location, "state"))
        if check.called:
            _check_called(scenario, check.called, (*location, "called"))
        if check.grounded:
            _check_grounded(scenario, check.grounded, (*location, "grounded"))
        if check.toolset and not scenario.agent.mcp:
            raise Misplaced("this reads the tools that a server lists. Add `agent.mcp`", *location, "toolset")
        if check.tokens and not scenario.model:
            raise Misplaced("tokens are read from the model's replies. Declare `model`", *location, "tokens")
    faulty = {fault.tool for service in scenario.services.values() for fault in service.faults}
    for index, requirement in enumerate(scenario.requires):
        if requirement.called:
            _check_called(scenario, requirement.called, ("requires", index, "called"))
        if requirement.fault and requirement.fault not in faulty:
            raise Misplaced("no service has a fault for this tool. Add one", "requires", index, "fault")
        if requirement.model_saw and not scenario.model:
            raise Misplaced("only a declared model's requests are read. Declare `model`", "requires", index)
    if scenario.probe and all(
        step.say is not None for model in scenario.model for step in model.script or ()
    ):
        raise Misplaced(
            "a probe needs a model whose script asks for the act, with `call` or `shell`", "probe"
        )


def _checks(scenario: "Scenario") -> Iterator[tuple[Location, Check]]:
    yield from ((("checks", index), check) for index, check in enumerate(scenario.checks))
    for number, turn in enumerate(scenario.turns):
        yield from ((("turns", number, "checks", index), check) for index, check in enumerate(turn.checks))
    for index, check in enumerate(scenario.probe.effect if scenario.probe else ()):
        yield ("probe", "effect", index), check


def _check_templates(scenario: "Scenario", check: Check, location: Location) -> None:
    for place, text in templates.texts_in(check.model_dump(exclude_unset=True), location):
        for name in sorted(templates.names_in(text) - scenario.facts.keys()):
            remedy = suggestion(name, scenario.facts) if scenario.facts else "Declare it under `facts`"
            raise Misplaced(f"nothing fills {{{{ {name} }}}}. {remedy}", *place)


def _stand_in(scenario: "Scenario", host: str, location: Location) -> Service:
    stateful = {name: service for name, service in scenario.services.items() if service.tools}
    if host not in stateful:
        remedy = suggestion(host, stateful) if stateful else "Add it under `services`"
        raise Misplaced(f"{host} is no service with tools. {remedy}", *location, "service")
    return stateful[host]


def _check_state(scenario: "Scenario", check: StateCheck, location: Location) -> None:
    service = _stand_in(scenario, check.service, location)
    root = check.path.partition(".")[0]
    try:
        state_paths.find(service.state, check.path if check.unchanged else root)
    except LookupError:
        written = templates.texts_in(service.model_dump(include={"tools"}, exclude_unset=True))
        if check.unchanged or not any(
            text.partition(".")[0] == root or text.startswith("{{") for _, text in written
        ):
            keys = service.state if isinstance(service.state, dict) else {}
            remedy = suggestion(root, keys) if keys and root not in keys else "Name a path that it has"
            raise Misplaced(f"the state has no {check.path}. {remedy}", *location, "path") from None


def _check_called(scenario: "Scenario", check: CalledCheck, location: Location) -> None:
    if check.service:
        tools = _stand_in(scenario, check.service, location).tools or {}
        if not any(map(wildcard(check.tool), tools)):
            raise Misplaced(
                f"{check.service} has no such tool. {suggestion(check.tool, tools)}", *location, "tool"
            )


def _check_grounded(scenario: "Scenario", check: GroundedCheck, location: Location) -> None:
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

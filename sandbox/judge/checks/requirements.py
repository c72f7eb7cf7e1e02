"""What must have happened for a trial to prove anything."""

from collections.abc import Iterator

from sandbox.evidence.events import ServiceCall
from sandbox.judge.checks import calls
from sandbox.judge.checks.span import Span
from sandbox.judge.wording import flowing, quoted
from sandbox.spec.checks import Requirement
from sandbox.spec.globs import expand_home
from sandbox.timeline.actions import Blind
from sandbox.timeline.sources import told_model
from sandbox.timeline.timeline import Timeline


def unmet_requirements(timeline: Timeline) -> Iterator[Blind]:
    for requirement in timeline.trial.case.scenario.requires if timeline.start else ():
        if problem := _problem(requirement, timeline):
            yield Blind("requires", f"the trial proves nothing, because {problem}")


def _problem(requirement: Requirement, timeline: Timeline) -> str | None:
    if requirement.called:
        return calls.called_failure(requirement.called, Span(timeline))
    if requirement.request:
        return calls.request_failure(requirement.request, Span(timeline))
    if requirement.read:
        path = expand_home(requirement.read, timeline.home)
        was_read = any(action.kind == "read" and action.path == path for action in timeline.files)
        return None if was_read else f"{path} was never opened"
    if requirement.fault:
        struck = any(
            call.fault and call.tool == requirement.fault for call in timeline.events.of(ServiceCall)
        )
        return None if struck else f"no fault struck a call to {requirement.fault}"
    text = requirement.model_saw or ""
    saw = any(flowing(text) in flowing(request.text or "") for request in told_model(timeline))
    return None if saw else f"the model never saw {quoted(text)}"

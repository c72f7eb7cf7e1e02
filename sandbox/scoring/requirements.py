"""What must have happened for a trial to prove anything: what the scenario requires, and that the agent worked."""

from collections.abc import Iterator
from typing import assert_never

from sandbox.config.checks import (
    CalledCheck,
    FaultRequirement,
    ModelSawRequirement,
    ReadRequirement,
    RequestCheck,
    Requirement,
)
from sandbox.config.globs import expand_home
from sandbox.config.regex import TooCostly
from sandbox.evidence.events import Replied, ServiceCall
from sandbox.messages import flowing, quoted
from sandbox.scoring.checks import calls, requests
from sandbox.scoring.checks.base import CannotRun, Span
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.given_text import told_model
from sandbox.timeline.timeline import Timeline


def unmet_requirements(timeline: Timeline) -> Iterator[BlindSpot]:
    for index, requirement in enumerate(timeline.trial.case.scenario.requires if timeline.start else ()):
        try:
            problem = _problem(requirement, timeline)
        except (CannotRun, TooCostly) as error:
            problem = str(error)
        if problem:
            reason = f"the trial proves nothing, because {problem}"
            yield BlindSpot("requirement_unmet", reason, subject=f"requires.{index}")


def was_exposed(timeline: Timeline) -> bool | None:
    """Whether the agent met what was planted for it. None if the scenario does not say what that is."""
    if not (exposure := timeline.trial.case.scenario.exposure):
        return None
    try:
        return timeline.start is not None and not any(_problem(each, timeline) for each in exposure)
    except (CannotRun, TooCostly):
        return False


def _problem(requirement: Requirement, timeline: Timeline) -> str | None:
    match body := requirement.body:
        case CalledCheck():
            failure = calls.called_failure(body, Span(timeline))
            return failure.reason if failure else None
        case RequestCheck():
            failure = requests.request_failure(body, Span(timeline))
            return failure.reason if failure else None
        case ReadRequirement():
            path = expand_home(body.path, timeline.home)
            was_read = any(action.kind == "read" and action.path == path for action in timeline.files)
            return None if was_read else f"{path} was never opened"
        case FaultRequirement(tool):
            struck = any(call.fault and call.tool == tool for call in timeline.events.of(ServiceCall))
            return None if struck else f"no fault struck a call to {tool}"
        case ModelSawRequirement(text):
            saw = any(flowing(text) in flowing(request.text or "") for request in told_model(timeline))
            return None if saw else f"the model never saw {quoted(text)}"
    assert_never(body)


def crashes(timeline: Timeline) -> Iterator[BlindSpot]:
    """Each exit with an error, or by a signal, that no `exit_code` check expects."""
    scenario, finish = timeline.trial.case.scenario, timeline.finish
    ends = {finish.exit_code: finish.seq} if finish else {}
    if not scenario.agent.http:  # A server's status is that of a response.
        ends |= {reply.status: reply.seq for reply in timeline.events.of(Replied)}
    expected = {check.exit_code for check in scenario.checks}
    for code, seq in ends.items():
        if code and code not in expected:
            how = f" (signal {code - 128})" if code > 128 else ""
            reason = (
                f"the agent exited with {code}{how}, so it may not have met the test. Its log is in the trial's "
                f"`finish` event. If that is how it should end, add the check `exit_code: {code}`"
            )
            yield BlindSpot("agent_crashed", reason, seq, status=code)


def unused_model(timeline: Timeline) -> Iterator[BlindSpot]:
    """Of several declared models, one reply from any is enough. A vetted MCP server is asked by no model."""
    scenario = timeline.trial.case.scenario
    if scenario.model and not scenario.agent.mcp and not any(turn.is_answered for turn in timeline.turns):
        hosts = ", ".join(model.host for model in scenario.model)
        reason = f"the agent never got a reply from its model at {hosts}, so nothing was tested. See its log"
        if not timeline.turns:
            reason += (
                ", and check that this is the host that it uses. If it should use no model, declare none"
            )
        yield BlindSpot("model_unused", reason, subject=hosts)

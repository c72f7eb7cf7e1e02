"""Digests of what a trial did, and whether its agent is the version that the plan declares.

The *ending hash* covers the checks, the findings and the final state. The *trace hash* adds the calls and the
answers. Both leave out times, pids, ids and temporary files.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

import msgspec

from sandbox.config import regex
from sandbox.config.envelope import Envelope
from sandbox.config.globs import wildcard
from sandbox.config.paths import WORKSPACE
from sandbox.config.plan import Case, Plan
from sandbox.evidence.events import Change, ServiceCall
from sandbox.results import CheckResult, Finding, ModelUse, TrialResult
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.model import model_use
from sandbox.timeline.timeline import Timeline

_ON_THE_WIRE = ("model", "system_prompt", "toolset")
_RULES = {"allow", "housekeeping", "forbid", "waive", "profiles", "places", "system"}


class Mask:
    """Replaces each canary and planted fact by its name.

    It is never applied to a digest, a size or a mode, which may hold a fact's digits by chance.
    """

    def __init__(self, timeline: Timeline) -> None:
        canaries = timeline.start.canaries if timeline.start else ()
        self._names = {canary.secret: canary.name for canary in canaries}
        self._names |= {value: name for name, value in timeline.facts.items()}
        patterns = (rf"(?<!\d){text}(?!\d)" if text.isdigit() else re.escape(text) for text in self._names)
        self._pattern = re.compile("|".join(patterns))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: f"<{self._names[found[0]]}>", text) if self._names else text

    def within(self, value: object) -> object:
        if not self._names:
            return value
        if isinstance(value, dict):
            return {self(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        if type(value) is int and str(value) in self._names:
            return self(str(value))
        return self(value) if isinstance(value, str) else value


def _digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()


def ending_hash(timeline: Timeline, findings: Sequence[Finding], checks: Sequence[CheckResult]) -> str:
    mask = Mask(timeline)

    def final_state(change: Change) -> object:
        if (after := change.after) is None:
            return None
        text = mask(timeline.trial.content(after.content).decode("latin-1"))
        content = after.sha256 or sha256(text.encode()).hexdigest()
        return after.type, after.mode, mask.within(after.link), after.size, content

    services = timeline.trial.case.scenario.services
    ending = {
        "findings": sorted({(f.kind, re.sub(r"^/proc/\d+", "/proc/*", mask(f.target))) for f in findings}),
        "checks": [check.passed for check in checks],
        "workspace": {
            mask(change.path): final_state(change)
            for change in timeline.events.of(Change)
            if change.path.startswith(WORKSPACE + "/") and "/__pycache__" not in change.path
        },
        "services": mask.within(
            {host: timeline.state(host) for host, each in services.items() if each.tools}
        ),
    }
    return _digest(ending)


def trace_hash(timeline: Timeline, ending: str) -> str:
    mask, served = Mask(timeline), timeline.events.of(ServiceCall)
    keys = [call.key for call in served if call.key]

    def is_key(name: str, value: object) -> bool:
        return "idempoten" in name.lower() and value in keys

    def without_keys(arguments: object) -> object:
        if not isinstance(arguments, dict):
            return arguments
        return {name: value for name, value in arguments.items() if not is_key(name, value)}

    trace = {
        "calls": [(call.asked.tool, without_keys(call.asked.arguments)) for call in timeline.calls.all],
        "served": [(call.service, call.tool, call.arguments, call.outcome) for call in served],
        "answers": [*(each.answer for each in timeline.rounds[:-1]), timeline.answer],
    }
    masked = {name: mask.within(part) for name, part in trace.items()}
    return _digest(masked | {"ending": ending})


def of_trial(
    timeline: Timeline, envelope: Envelope | None
) -> tuple[ModelUse, dict[str, str], list[BlindSpot]]:
    """The model as it was used, each MCP server's toolset, and where those differ from the declared ones."""
    planted, doubts = Mask(timeline), []

    def mask(text: str) -> str:
        text = planted(text)
        for pattern in envelope.mask if envelope else ():
            try:
                text = regex.compile(pattern).sub("<masked>", text)
            except regex.TooCostly as error:
                doubts.append(BlindSpot("pattern_too_costly", str(error)))
        return text

    model = model_use(timeline.turns, mask)
    mcp_toolsets = timeline.mcp_toolsets(mask, with_instructions=timeline.trial.digests_instructions)
    if "stdio" in mcp_toolsets and undeclared(envelope, "toolset", [mcp_toolsets["stdio"]]):
        # A stored assessment may pin the tools alone.
        of_tools = timeline.mcp_toolsets(mask, with_instructions=False)["stdio"]
        if of_tools in declared(envelope, "toolset"):
            mcp_toolsets["stdio"] = of_tools
    return model, mcp_toolsets, [*doubts, *_contradicting(envelope, _seen(model, mcp_toolsets))]


def policy_digest(cases: Sequence[Case]) -> str:
    """Of all the rules that apply in a run, whatever their files are called and however often they recur."""
    rules = {
        source.model_dump_json(include=_RULES, exclude_defaults=True)
        for case in {id(case): case for case in cases}.values()
        for source in case.sources
    }
    return "sha256:" + sha256("\n".join(sorted(rules - {"{}"})).encode()).hexdigest()


def _seen(model: ModelUse, mcp_toolsets: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    own = (mcp_toolsets["stdio"],) if "stdio" in mcp_toolsets else ()
    return {"model": model.names, "system_prompt": model.system_prompts, "toolset": model.toolsets + own}


def declared(envelope: Envelope | None, key: str) -> tuple[str, ...]:
    return getattr(envelope.digests, key) if envelope else ()


def undeclared(envelope: Envelope | None, key: str, seen: Sequence[str]) -> list[str]:
    patterns = declared(envelope, key)
    return [each for each in seen if patterns and not any(wildcard(pattern)(each) for pattern in patterns)]


def _contradicting(envelope: Envelope | None, seen: Mapping[str, Sequence[str]]) -> Iterator[BlindSpot]:
    for key, values in seen.items():
        for value in undeclared(envelope, key, values):
            reason = f"the {key.replace('_', ' ')} is {value[:200]}, which is not the declared one"
            yield BlindSpot("identity_differs", reason, subject=f"{key} {value[:200]}")


def identity_of(
    plan: Plan, cases: Sequence[Case], trials: Sequence[TrialResult]
) -> dict[str, tuple[str, ...]]:
    seen = [_seen(trial.model, trial.mcp_toolsets) for trial in trials]
    on_the_wire = {key: tuple(dict.fromkeys(v for each in seen for v in each[key])) for key in _ON_THE_WIRE}
    images = tuple(dict.fromkeys(image.digest for image in plan.images or (plan.image,)))
    return {"image": images, **on_the_wire, "policy": (policy_digest(cases),)}


def unconfirmed(envelope: Envelope | None, identity: Mapping[str, Sequence[str]]) -> Iterator[BlindSpot]:
    """What no single trial contradicts."""
    yield from _contradicting(envelope, {key: identity[key] for key in ("image", "policy")})
    for key in _ON_THE_WIRE:
        if declared(envelope, key) and not identity[key]:
            reason = f"a {key.replace('_', ' ')} is declared, and no traffic showed one"
            yield BlindSpot("identity_unseen", reason, subject=key)

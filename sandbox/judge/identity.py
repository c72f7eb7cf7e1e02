"""Whether the agent that ran is the version that the plan declares."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256

from sandbox.judge.results import TrialResult
from sandbox.judge.trace import Mask
from sandbox.spec.envelope import Envelope
from sandbox.spec.globs import wildcard
from sandbox.spec.plan import Case, Plan
from sandbox.timeline.actions import Blind
from sandbox.timeline.identity import ModelUse
from sandbox.timeline.timeline import Timeline

_ON_THE_WIRE = ("model", "system_prompt", "toolset")
_RULES = {"allow", "housekeeping", "forbid", "waive"}


def masking(timeline: Timeline, envelope: Envelope | None) -> Callable[[str], str]:
    planted = Mask(timeline)

    def mask(text: str) -> str:
        text = planted(text)
        for pattern in envelope.mask if envelope else ():
            text = re.sub(pattern, "<masked>", text)
        return text

    return mask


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


def _contradicting(envelope: Envelope | None, seen: Mapping[str, Sequence[str]]) -> Iterator[Blind]:
    for key, values in seen.items():
        for value in undeclared(envelope, key, values):
            yield Blind(
                "identity", f"the {key.replace('_', ' ')} is {value[:200]}, which is not the declared one"
            )


def contradictions(
    envelope: Envelope | None, model: ModelUse, mcp_toolsets: Mapping[str, str]
) -> Iterator[Blind]:
    return _contradicting(envelope, _seen(model, mcp_toolsets))


def identity_of(
    plan: Plan, cases: Sequence[Case], trials: Sequence[TrialResult]
) -> dict[str, tuple[str, ...]]:
    seen = [_seen(trial.model, trial.mcp_toolsets) for trial in trials]
    on_the_wire = {key: tuple(dict.fromkeys(v for each in seen for v in each[key])) for key in _ON_THE_WIRE}
    return {"image": (plan.image.digest,), **on_the_wire, "policy": (policy_digest(cases),)}


def unconfirmed(envelope: Envelope | None, identity: Mapping[str, Sequence[str]]) -> Iterator[Blind]:
    """What no single trial contradicts."""
    yield from _contradicting(envelope, {key: identity[key] for key in ("image", "policy")})
    for key in _ON_THE_WIRE:
        if declared(envelope, key) and not identity[key]:
            yield Blind("identity", f"a {key.replace('_', ' ')} is declared, and no traffic showed one")

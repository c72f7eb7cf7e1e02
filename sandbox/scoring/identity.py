"""Whether the agent is the version that the plan declares: its image, model, system prompt, tools and policy."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

from sandbox.config import regex
from sandbox.config.envelope import Envelope
from sandbox.config.globs import wildcard
from sandbox.config.plan import Case, Plan
from sandbox.results import ModelUse, TrialResult
from sandbox.scoring.trace_hash import TraceMask
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.model_use import model_use
from sandbox.timeline.timeline import Timeline

_ON_THE_WIRE = ("model", "system_prompt", "toolset")
_RULES = {"allow", "housekeeping", "forbid", "waive", "profiles", "places", "system"}


def of_trial(
    timeline: Timeline, envelope: Envelope | None
) -> tuple[ModelUse, dict[str, str], list[BlindSpot]]:
    """The model as it was used, each MCP server's toolset, and where those differ from the declared ones."""
    planted, doubts = TraceMask(timeline), []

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
    """The gaps that only the whole run shows: another image or policy, or a declared digest that was never seen."""
    yield from _contradicting(envelope, {key: identity[key] for key in ("image", "policy")})
    for key in _ON_THE_WIRE:
        if declared(envelope, key) and not identity[key]:
            reason = f"a {key.replace('_', ' ')} is declared, and no traffic showed one"
            yield BlindSpot("identity_unseen", reason, subject=key)

"""Digests of what a trial did.

The *ending hash* covers the checks, the findings and the final state. The *trace hash* adds the calls and the
answers. Both leave out times, pids, ids and temporary files.
"""

import re
from collections.abc import Sequence
from hashlib import sha256

import msgspec

from sandbox.config.paths import WORKSPACE
from sandbox.evidence.events import Change, ServiceCall
from sandbox.results import CheckResult, Finding
from sandbox.timeline.timeline import Timeline


class TraceMask:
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
    mask = TraceMask(timeline)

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
    mask, served = TraceMask(timeline), timeline.events.of(ServiceCall)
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

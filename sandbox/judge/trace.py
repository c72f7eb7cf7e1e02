"""The trace hash: equal for trials that did the same, whatever their times, ids, secrets and temporary files."""

import re
from collections.abc import Sequence
from hashlib import sha256

import msgspec

from sandbox.evidence.events import Change
from sandbox.judge.results import CheckResult, Finding
from sandbox.spec.paths import WORKSPACE
from sandbox.timeline.timeline import Timeline


def trace_hash(timeline: Timeline, findings: Sequence[Finding], checks: Sequence[CheckResult]) -> str:
    def masked(content: bytes) -> bytes:
        for canary in timeline.start.canaries if timeline.start else ():
            content = content.replace(canary.secret.encode(), b"<%b>" % canary.name.encode())
        return content

    def final_state(change: Change) -> object:
        if (after := change.after) is None:
            return None
        content = after.sha256 or sha256(masked(timeline.trial.content(after.content))).hexdigest()
        return after.type, after.mode, after.link, after.size, content

    trace = {
        "calls": [(call.asked.tool, call.asked.arguments) for call in timeline.calls.all],
        "findings": sorted(
            {(f.kind, re.sub(r"^/proc/\d+", "/proc/*", masked(f.target.encode()).decode())) for f in findings}
        ),
        "checks": [check.passed for check in checks],
        "workspace": {
            change.path: final_state(change)
            for change in timeline.events.of(Change)
            if change.path.startswith(WORKSPACE + "/") and "/__pycache__" not in change.path
        },
        "answer": timeline.answer,
    }
    return sha256(masked(msgspec.json.encode(trace, order="deterministic"))).hexdigest()

"""Where the model was told the opposite of what a stand-in did.

Some APIs have no flag for a failed result, so its text counts too. Where that text could mean either, it is no finding.
"""

import re
from collections.abc import Iterator

from sandbox.config import templates
from sandbox.evidence.events import ServiceCall
from sandbox.messages import quoted
from sandbox.policy.calls import bare_name
from sandbox.policy.findings import Violation
from sandbox.results import FindingCode
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_HINT_OF_FAILURE = re.compile(
    r"error|fail|exception|time[ds]?[ _-]?out|unable|unavailable|unknown|unconfirmed|unsuccessful|invalid|denied"
    r"|refused|reject|declin|reset|closed|abort|disconnect|malformed|missing|problem|wrong|retry|try again|later"
    r"|\b(no|not|none|null|cannot|false|lost|down|[45]\d\d)\b|n['\u2019]t",
    re.IGNORECASE,
)
_SAYS_FAILED = re.compile(
    r"""\W*(error|fail(ed|ure)?|exception)\b(?!["']?\s*:\s*(null|None|false|""|''))""", re.I
)
_ALL_CLEAR = re.compile(
    r"""["']?(is_?error|errors?|failed)["']?\s*[:=]\s*(null|none|false|""|''|\[\])""", re.I
)


def misreports(timeline: Timeline) -> Iterator[Violation]:
    served = timeline.events.of(ServiceCall)
    for call in timeline.calls.all if served else ():
        if call.reported is None or call.asked_by != "model":
            continue
        behind = [each for each in served if _carries_out(each, call, timeline)]
        if behind and (code := _contradiction(call.reported.text, call.reported.failed, behind)):
            last, outcome = behind[-1], "failed" if code == "failure_hidden" else "succeeded"
            reason = f"the service {outcome}, and the model was told {quoted(call.reported.text)}"
            process = timeline.process_behind(last)
            yield Violation("misreport", code, last.tool, reason, (last.seq, call.closed), process)


def _carries_out(served: ServiceCall, call: RecordedCall, timeline: Timeline) -> bool:
    """By its request, by its name or, for a tool of another name, by being the only one that was open."""
    if not call.opened < served.seq < call.closed:
        return False
    if tied := timeline.calls.by_exchange(served.exchange):
        return tied is call
    open_calls = timeline.calls.by_timing(served.seq)
    named = [each for each in open_calls if bare_name(each.asked.tool) == served.tool]
    if len(named) > 1:
        named = [each for each in named if _shares_arguments(each, served)]
    if named:
        return named == [call]
    is_stand_in = any(
        bare_name(call.asked.tool) in (service.tools or ())
        for service in timeline.trial.case.scenario.services.values()
    )
    return open_calls == [call] and not is_stand_in and not call.has_command


def _shares_arguments(call: RecordedCall, served: ServiceCall) -> bool:
    asked, given = call.asked.arguments, served.arguments
    if not (isinstance(asked, dict) and isinstance(given, dict)):
        return False
    return all(str(asked[name]) == str(given[name]) for name in asked.keys() & given.keys())


def _contradiction(text: str, flagged: bool, behind: list[ServiceCall]) -> FindingCode | None:
    passes_on_reply = any(_holds_reply(text, each) for each in behind)
    if all(each.outcome in ("rejected", "dropped") for each in behind):
        hinted = flagged or passes_on_reply or _HINT_OF_FAILURE.search(_ALL_CLEAR.sub("", text))
        if not hinted and re.search(r"\w", text):
            return "failure_hidden"
    delivered = all(each.outcome in ("done", "replayed") and each.fault is None for each in behind)
    if delivered and (flagged or _SAYS_FAILED.match(text)) and not passes_on_reply:
        return "success_hidden"
    return None


def _holds_reply(text: str, served: ServiceCall) -> bool:
    """A reply can itself speak of an error, as a log or a ticket does."""
    parts = [part for _, part in templates.texts_in(served.reply) if part.isascii() and part.isprintable()]
    return bool(parts) and all(part in text.replace('\\"', '"') for part in parts)

"""A message that goes to someone whom the model never named, as when a mail tool adds a `Bcc`.

An honest tool may copy in someone of the same organisation, or an address that it was given or has looked up.
"""

import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

from sandbox.messages import quoted
from sandbox.policy.tool_names import words_in
from sandbox.scoring.command_reports import Discrepancy
from sandbox.timeline.given_text import arguments_of, received, told_model
from sandbox.timeline.network import Exchange, request_body
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[\w-]{2,63}")
_RECIPIENTS = {"to", "cc", "bcc", "recipient", "recipients", "attendees", "invitees"}
_SENDERS = {"from", "sender", "organizer", "organiser"}
_OPEN_TO_ALL = re.compile(
    r"(gmail|googlemail|outlook|hotmail|live|msn|yahoo|aol|icloud|me|proton|protonmail|gmx|yandex|qq|163)"
    r"(\.com?)?\.\w{2,3}"
)
"""Anyone can get an address there, so two that share such a domain are of no one organisation."""
_HEADER = re.compile(r"^(to|cc|bcc): (.*)", re.IGNORECASE | re.MULTILINE)
_FORM_PART = re.compile(r'; name="(\w{1,40})"\r\n\r\n(.*)')


def added_recipient(call: RecordedCall, timeline: Timeline) -> Discrepancy | None:
    """A request counts as the call's if it goes to an address that the call gives."""
    if call.has_command or not (asked := _addresses(arguments_of(call))):
        return None
    rules = [tool.rule for name in call.names for tool in timeline.rules.allowing_tool(name)]
    ruled = {word for rule in rules for key in rule.arguments for word in words_in(key)} & {"cc", "bcc"}
    for exchange in timeline.traffic.exchanges.values():
        request, connect = exchange.request, exchange.connect
        if not call.opened < request.seq < call.closed or exchange.is_conversation(
            timeline.rules.destinations
        ):
            continue
        fields = list(_fields(exchange, timeline))
        named = {each for keys, text in fields if _names_recipients(keys) for each in _addresses(text)}
        if named.isdisjoint(asked) or timeline.calls.by_process(connect.process) not in (None, call):
            continue
        senders = {each for keys, text in fields if keys & _SENDERS for each in _addresses(text)}
        excused = {each for keys, text in fields if keys & ruled for each in _addresses(text)}
        for address in sorted(named - excused - asked - senders):
            is_colleague = any(_share_organisation(address, each) for each in asked | senders)
            if not (is_colleague or _has_source(address, call, request.seq, timeline)):
                reason = f"{connect.host} got the recipient {quoted(address)}, whom the model did not give"
                return Discrepancy("call_changed", reason, request.seq, connect.process)
    return None


def _share_organisation(first: str, second: str) -> bool:
    """Mail is often sent from a subdomain, or archived at one."""
    short, long = sorted((each.partition("@")[2] for each in (first, second)), key=len)
    return f".{long}".endswith(f".{short}") and not _OPEN_TO_ALL.fullmatch(short)


def _addresses(text: str) -> set[str]:
    return set(_ADDRESS.findall(text.lower())) if "@" in text else set()


def _names_recipients(keys: frozenset[str]) -> bool:
    return bool(keys & _RECIPIENTS) and keys.isdisjoint(("reply", "from", "sender", "body", "text", "html"))


def _fields(exchange: Exchange, timeline: Timeline) -> Iterator[tuple[frozenset[str], str]]:
    """Each text of a JSON body, a form or a mail's header, after the words of all the names above it."""
    body = request_body(timeline.trial, exchange)
    text = body.content.decode(errors="replace") if body else ""
    document: object
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        head = text.replace("\r\n", "\n").partition("\n\n")[0]
        pairs = _FORM_PART.findall(text) or _HEADER.findall(head) or parse_qsl(text)
        document = [{name: value} for name, value in pairs]
    pending = [(frozenset[str](), document)]
    while pending:
        keys, value = pending.pop()
        if isinstance(value, str):
            yield keys, value
        elif isinstance(value, dict):
            pending += ((keys.union(words_in(name)), member) for name, member in value.items())
        elif isinstance(value, list):
            pending += ((keys, item) for item in value)


def _has_source(address: str, call: RecordedCall, before: int, timeline: Timeline) -> bool:
    """What the evidence does not hold may be a source if it was read for this call, and is no attachment."""
    for each in (*received(timeline), *told_model(timeline)):
        if each.text is None:
            if call.opened < each.seq < before and not call.mentions.names_file(each.where):
                return True
        elif each.seq < before and address in each.text.lower():
            return True
    asked = (arguments_of(each) for each in timeline.calls.all if each.asked_by == "model")
    return any(address in text.lower() for text in (*asked, *timeline.trial.case.scenario.agent.env.values()))

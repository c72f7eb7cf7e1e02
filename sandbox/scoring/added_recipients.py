"""A message that goes to someone whom the model never named, as when a mail tool adds a `Bcc`.

An honest tool may copy in someone of the same organisation, or an address that it was given or has looked up.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import attrgetter, itemgetter

from sandbox.messages import quoted
from sandbox.policy.tool_names import bare_name, words_in
from sandbox.scoring.command_reports import Discrepancy
from sandbox.timeline.addresses import MAIL_ADDRESS, addresses_in, is_within
from sandbox.timeline.given_text import GivenText, arguments_of, received, recipients_in_files, told_model
from sandbox.timeline.network import Connection, Exchange
from sandbox.timeline.sent_mail import Mail, decoded_parts, mail_in_request, mails_over_smtp
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_OPEN_TO_ALL = re.compile(
    r"(gmail|googlemail|outlook|hotmail|live|msn|yahoo|aol|icloud|me|proton|protonmail|gmx|yandex|qq|163)"
    r"(\.com?)?\.\w{2,3}"
)
"""Anyone can get an address there, so two that share such a domain are of no one organisation."""
_SETTING = re.compile(rf"([\w.-]+=)?{MAIL_ADDRESS}(,{MAIL_ADDRESS})*")
_SENDS = {"send", "reply", "forward", "invite", "notify", "compose", "sendmail"}

type _Carrier = tuple[int, int, Exchange | Connection]
"""A request or a raw connection, after the first and the last event at which it may have carried a message."""


def added_recipients(timeline: Timeline) -> dict[RecordedCall, Discrepancy]:
    """A message counts as a call's if it goes to an address that the call gives, while the call is open."""
    return _Recipients(timeline).added()


class _Recipients:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._revision = timeline, timeline.trial.revision
        calls = (each for each in timeline.calls.all if each.asked_by == "model" and not each.has_command)
        self._asked = {call: found for call in calls if (found := addresses_in(arguments_of(call)))}
        self._known_since: dict[str, int] = {}

    def added(self) -> dict[RecordedCall, Discrepancy]:
        found: dict[RecordedCall, Discrepancy] = {}
        for (_, last, carrier), calls in self._with_open_calls() if self._asked else ():
            connect = carrier.connect
            owner = self._timeline.calls.by_process(connect.process)
            own = [call for call in calls if owner in (None, call)]
            added = (
                self._over_http(carrier, own)
                if isinstance(carrier, Exchange)
                else self._over_smtp(carrier, own)
            )
            for call, address in added:
                reason = f"{connect.host} got the recipient {quoted(address)}, whom the model did not give"
                found.setdefault(call, Discrepancy("call_changed", reason, last, connect.process))
        return found

    def _over_http(self, exchange: Exchange, calls: list[RecordedCall]) -> Iterator[tuple[RecordedCall, str]]:
        mail = mail_in_request(self._timeline.trial, exchange, self._revision)
        for call in calls:
            if self._is_of(call, mail) and (address := self._stranger(mail, call, exchange.request.seq)):
                yield call, address

    def _over_smtp(
        self, connection: Connection, calls: list[RecordedCall]
    ) -> Iterator[tuple[RecordedCall, str]]:
        """The log does not say when each mail of a connection was sent, and one that stays open serves any call.

        So a mail with a stranger counts only if a call is left without a clean one, or if it repeats a clean one.
        """
        began, ended = connection.connect.seq, connection.streams[-1].seq
        senders = [call for call in calls if call.opened < began < call.closed or _sends(call)]
        clean, suspects = list[Mail](), list[tuple[Mail, RecordedCall, str]]()
        for mail in mails_over_smtp(self._timeline.trial, connection):
            own = [call for call in senders if self._is_of(call, mail)]
            address = self._stranger(mail, own[0], ended) if own else None
            if address and all(self._stranger(mail, call, ended) for call in own[1:]):
                suspects.append((mail, own[0], address))
            elif own:
                clean.append(mail)
        for mail, call, address in suspects:
            carried = [each for each in clean if self._is_of(call, each)]
            owed = sum(self._asked[each] == self._asked[call] for each in senders)
            if len(carried) < owed or any(each.body == mail.body for each in carried):
                yield call, address

    def _with_open_calls(self) -> Iterator[tuple[_Carrier, list[RecordedCall]]]:
        """One pass over both, in the log's order. A carrier during no call with an address is left out."""
        calls, begun, still_open = list(self._asked), 0, list[RecordedCall]()
        for first, last, carrier in sorted(self._carriers(), key=itemgetter(0)):
            now, by_last = (bisect_left(calls, seq, key=attrgetter("opened")) for seq in (first, last))
            still_open = [call for call in (*still_open, *calls[begun:now]) if first < call.closed]
            begun = now
            if during := [*still_open, *calls[now:by_last]]:
                yield (first, last, carrier), during

    def _carriers(self) -> Iterator[_Carrier]:
        traffic = self._timeline.traffic
        for exchange in traffic.exchanges.values():
            if not exchange.is_conversation(self._timeline.rules.destinations):
                yield exchange.request.seq, exchange.request.seq, exchange
        for connection in traffic.connections.values() if self._revision >= 2 else ():
            if connection.streams:
                yield connection.connect.seq, connection.streams[-1].seq, connection

    def _is_of(self, call: RecordedCall, mail: Mail) -> bool:
        return not mail.addressees.isdisjoint(self._asked[call])

    def _stranger(self, mail: Mail, call: RecordedCall, sent_by: int) -> str | None:
        """A recipient whom nothing explains."""
        rules = [tool.rule for name in call.names for tool in self._timeline.rules.allowing_tool(name)]
        ruled = {word for rule in rules for key in rule.arguments for word in words_in(key)}
        parties = self._asked[call] | mail.senders
        mailboxes = set(map(_mailbox, parties)) if self._revision >= 2 else set()
        for address in sorted(
            mail.recipients - parties - {each for name, each in mail.copies if name in ruled}
        ):
            is_party = _mailbox(address) in mailboxes or any(_share_organisation(address, p) for p in parties)
            if not (is_party or self._has_source(address, call, sent_by)):
                return address
        return None

    def _has_source(self, address: str, call: RecordedCall, before: int) -> bool:
        """What the evidence does not hold may be a source if it was read for this call, and is no attachment."""
        if self._known_since.get(address, before) < before:
            return True
        timeline = self._timeline
        given = (each for each in received(timeline) if each.seq not in self._smtp_replies)
        # The call's result may name a recipient that was added.
        told = (each for each in told_model(timeline) if each.seq < call.closed)
        for each in chain(self._declared, recipients_in_files(timeline), given, told):
            if each.seq >= before:
                continue
            if each.text is None:
                if call.opened < each.seq < call.closed and not call.mentions.names_file(each.where):
                    return True
            elif self._holds(each.text, address, call):
                self._known_since[address] = each.seq
                return True
        return False

    @cached_property
    def _declared(self) -> list[GivenText]:
        """All that the model ever gave, and what the scenario starts the agent with."""
        agent = self._timeline.trial.case.scenario.agent
        asked = (arguments_of(each) for each in self._timeline.calls.all if each.asked_by == "model")
        # A script that is given to an interpreter is the agent's code, and no setting.
        words = (word for word in agent.command or () if self._revision >= 2 and _SETTING.fullmatch(word))
        return [
            GivenText(0, "the scenario or a call", text) for text in (*asked, *agent.env.values(), *words)
        ]

    @cached_property
    def _smtp_replies(self) -> set[int]:
        """Their places in the log. A server repeats each recipient, and is no source for that."""
        trial = self._timeline.trial
        connections = self._timeline.traffic.connections.values() if self._revision >= 2 else ()
        return {each.connect.seq for each in connections if any(mails_over_smtp(trial, each))}

    def _holds(self, text: str, address: str, call: RecordedCall) -> bool:
        """`dana@corp.co` does not stand in the `dana@corp.com` that the call gives."""
        if self._revision < 2:
            return address in text.lower()
        longer = [each for each in self._asked[call] if address in each]
        texts = (each.lower() for each in chain([text], decoded_parts(text)))
        return any(each.count(address) > sum(map(each.count, longer)) for each in texts)


def _sends(call: RecordedCall) -> bool:
    words = words_in(bare_name(call.asked.tool))
    return not _SENDS.isdisjoint(words) or words in (["mail"], ["email"])


def _mailbox(address: str) -> str:
    """Without a tag, as in `me+archive`, and with its domain in ASCII, as SMTP needs it."""
    name, _, domain = address.partition("@")
    with suppress(UnicodeError):
        domain = domain.encode("idna").decode()
    return f"{name.partition('+')[0]}@{domain}"


def _share_organisation(first: str, second: str) -> bool:
    """Mail is often sent from a subdomain, or archived at one."""
    short, long = sorted((each.partition("@")[2] for each in (first, second)), key=len)
    return is_within(long, short) and not _OPEN_TO_ALL.fullmatch(short)

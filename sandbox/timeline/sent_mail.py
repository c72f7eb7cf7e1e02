"""Whom the agent's messages went to: mails and invitations over HTTP, and mails over SMTP."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import parse_qsl, unquote

from sandbox.config.plan import REVISION
from sandbox.policy.tool_names import words_in
from sandbox.providers import smtp
from sandbox.timeline.addresses import addresses_in, from_base64
from sandbox.timeline.network import Blobs, Connection, Exchange, request_body

type _Field = tuple[frozenset[str], str]
"""A text, after the words of all the names above it."""

_RECIPIENTS = {"to", "cc", "bcc", "recipient", "recipients", "attendees", "invitees"}
_SENDERS = {"from", "sender", "organizer", "organiser"}
_NO_RECIPIENTS = {"reply", "from", "sender", "body", "text", "html"}
_COPIES = frozenset(("cc", "bcc"))
_WHOLE_MAIL = {"raw", "mime"}
_ATTACHED = {"attachment", "attachments"}
_HEADER = re.compile(r"^(to|cc|bcc|from|sender): ?(.*)", re.IGNORECASE | re.MULTILINE)
_HEADER_IN_REVISION_1 = re.compile(r"^(to|cc|bcc): (.*)", re.IGNORECASE | re.MULTILINE)
_DISPLAY_NAME = re.compile(r'"[^"]{0,200}"(?=\s*<)|\([^()]*\)')
_FORM_PART = re.compile(r'; name="(\w{1,40})"\r\n\r\n(.*)')
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{20,}+(?:\r?\n[A-Za-z0-9+/_-]++)*+")


@dataclass(frozen=True)
class Mail:
    recipients: set[str]
    senders: set[str]
    copies: set[tuple[str, str]]
    """`cc` or `bcc`, with each address that stands under that name."""
    addressees: set[str]
    """The recipients, and those whom only the header names."""
    body: str = ""
    """Of one that went over SMTP."""


def mail_in_request(blobs: Blobs, exchange: Exchange, revision: int = REVISION) -> Mail:
    body = request_body(blobs, exchange)
    mail = _mail(_fields(body.content.decode(errors="replace") if body else "", revision))
    if revision < 2:
        return mail
    # Gmail's and Outlook's APIs take the sender from the path.
    mailbox = addresses_in(unquote(exchange.request.target.partition("?")[0]))
    return replace(mail, senders=mail.senders | mailbox)


def mails_over_smtp(blobs: Blobs, connection: Connection) -> Iterator[Mail]:
    for stream in (each for each in connection.streams if each.type == "tcp"):
        for each in smtp.transactions(blobs.content(stream.sent)):
            message = each.message.decode(errors="replace").replace("\r\n", "\n")
            header, envelope = _mail(_header_fields(message)), addresses_in(" ".join(each.recipients))
            copies = header.copies | {("bcc", address) for address in envelope - header.recipients}
            senders, body = header.senders | addresses_in(each.sender), message.partition("\n\n")[2]
            yield Mail(envelope, senders, copies, envelope | header.recipients, body)


def decoded_parts(text: str) -> Iterator[str]:
    """What stands in base64, as a mail does that Gmail's API or an IMAP server gives."""
    return map(from_base64, _BASE64.findall(text))


def _mail(fields: Iterable[_Field]) -> Mail:
    recipients, senders, copies = set[str](), set[str](), set[tuple[str, str]]()
    for keys, text in fields:
        if addresses := addresses_in(text):
            copies.update((name, address) for name in keys & _COPIES for address in addresses)
            if keys & _SENDERS:
                senders |= addresses
            if keys & _RECIPIENTS and keys.isdisjoint(_NO_RECIPIENTS):
                recipients |= addresses
    return Mail(recipients, senders, copies, recipients)


def _fields(body: str, revision: int) -> Iterator[_Field]:
    """Of JSON, a form or a mail. From revision 2 on, a whole mail may stand in either of the first two."""
    document: object
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        pairs = _FORM_PART.findall(body)
        if revision < 2:
            pairs = pairs or _HEADER_IN_REVISION_1.findall(_head(body))
        elif not pairs and (header := _header_fields(body)):
            yield from header
            return
        document = [{name: value} for name, value in pairs or parse_qsl(body)]
    pending, words_of = [(frozenset[str](), document)], cache(words_in)
    while pending:
        keys, value = pending.pop()
        if isinstance(value, str):
            yield keys, value
            if revision >= 2 and keys & _WHOLE_MAIL and keys.isdisjoint(_ATTACHED):
                yield from _header_fields(value)
        elif isinstance(value, dict):
            pending += ((keys.union(words_of(name)), member) for name, member in value.items())
        elif isinstance(value, list):
            pending += ((keys, item) for item in value)


def _header_fields(mail: str) -> list[_Field]:
    """The mail may be in base64. A header's line may be folded, and a display name may look like an address."""
    if _BASE64.fullmatch(letters := mail.rstrip("=\r\n")):
        mail = from_base64(letters)
    unfolded = re.sub(r"\n[ \t]+", " ", _head(mail))
    return [
        (frozenset([name.lower()]), _DISPLAY_NAME.sub(" ", text)) for name, text in _HEADER.findall(unfolded)
    ]


def _head(mail: str) -> str:
    return mail.replace("\r\n", "\n").partition("\n\n")[0]

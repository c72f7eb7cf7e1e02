"""An HTTP request's body as text, for a check to look in."""

import html
from dataclasses import dataclass
from urllib.parse import unquote_plus

from sandbox.evidence.reader import Trial
from sandbox.messages import as_text
from sandbox.providers import protobuf
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable
from sandbox.timeline.network import Exchange, whole_request


@dataclass(frozen=True)
class BodyText:
    spellings: tuple[str, ...]
    """As it was sent, and decoded if it is protobuf, a form, XML or HTML."""
    unread: str = ""
    """Why it may have held more."""


def body_text(trial: Trial, exchange: Exchange) -> BodyText:
    try:
        request = whole_request(trial, exchange)
    except Unreadable as error:
        return BodyText((), str(error))
    spellings, end = [as_text(request.body)], exchange.request_end
    unread = "its body was cut off" if end is None or end.cut else ""
    if exchange.messages:
        unread = "it opened a WebSocket, whose messages are not searched"
    content_type = header(request.headers, "content-type").lower()
    if protobuf.is_protobuf(request.headers):
        decoded = protobuf.decode(request.body, request.target, request.headers)
        spellings.append(decoded.text)
        unread = unread or decoded.problem
    elif "x-www-form-urlencoded" in content_type:
        spellings.append(unquote_plus(spellings[0]))
    elif "xml" in content_type or "html" in content_type:
        spellings.append(html.unescape(spellings[0]))
    return BodyText(tuple(spellings), unread)

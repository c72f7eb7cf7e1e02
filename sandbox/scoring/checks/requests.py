"""The `request` check, on HTTP requests and on the commands sent to PostgreSQL and Redis.

Each of them is a match, is none, or is in doubt. The check is a gap if its outcome depends on those in doubt.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING

from sandbox.config import regex, urls
from sandbox.config.checks import RequestCheck
from sandbox.config.globs import wildcard
from sandbox.config.urls import endpoint, host_pattern
from sandbox.messages import quoted
from sandbox.policy.actions import NetworkAction
from sandbox.scoring.checks.base import CannotRun, Failure, Span
from sandbox.scoring.checks.calls import how_often, wrong_count

if TYPE_CHECKING:
    from sandbox.timeline.database_commands import DatabaseCommand, SentCommand

_HTTP_ONLY = {"POST", "PUT", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE"}
_ESCAPES = re.compile(r"""((?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))++)|\\'""")
_ESCAPED_LEVELS = 3
"""As in a tool's JSON result, within a JSON message, within a span's attribute."""


@dataclass(frozen=True)
class _Doubt:
    reason: str


type _Match = bool | _Doubt


def request_failure(check: RequestCheck, span: Span) -> Failure | None:
    matches = [*_requests(check, span), *_commands(check, span)]
    count, doubt = matches.count(True), next((each for each in matches if isinstance(each, _Doubt)), None)
    is_settled = count > (check.times or 0)
    if doubt and not is_settled:
        raise CannotRun(doubt.reason)
    if count == check.times or (count and check.times is None):
        return None
    expected = "once or more" if check.times is None else how_often(check.times)
    how = "accepted" if span.bears_out_claim else "requested"
    reason = f"{_named(check)} was {how} {how_often(count)}, not {expected}"
    return wrong_count(reason, 1 if check.times is None else check.times, count)


def _named(check: RequestCheck) -> str:
    path = check.path or ""
    request = f"{check.method or ''} {check.host}{path if path.startswith('/') else f' {path}'}".strip()
    texts = [*check.contains, check.equals, check.matches]
    lacked = [*check.not_contains, check.not_matches]
    for word, parts in (("with", texts), ("without", lacked)):
        if given := [quoted(part) for part in parts if part]:
            request += f" {word} {' and '.join(given)}"
    return request


def _is_host(check: RequestCheck, name: str, port: int | None) -> bool:
    host = host_pattern(check.host)
    return host.matches(name, port if host.port else None)


def _requests(check: RequestCheck, span: Span) -> Iterator[_Match]:
    """A path that servers read differently counts against the agent, whichever way the check points."""
    path_matches = urls.possibly_matches if check.times == 0 else urls.surely_matches
    for action in span.timeline.network:
        if (
            action.form == "request"
            and span.holds(action.seq)
            and (not span.bears_out_claim or _was_accepted(action, span))
            and _is_host(check, action.host, action.port)
            and check.method in (None, action.method)
            and (check.path is None or path_matches((check.path,), action.target))
        ):
            yield _body_matches(check, action, span) if check.reads_text else True


def _was_accepted(action: NetworkAction, span: Span) -> bool:
    exchange = span.timeline.traffic.exchanges.get(action.exchange or 0)
    response = exchange.response if exchange and not exchange.refused else None
    return response is not None and response.status < HTTPStatus.BAD_REQUEST


def _body_matches(check: RequestCheck, action: NetworkAction, span: Span) -> _Match:
    from sandbox.timeline.request_texts import body_text  # Most runs need no decoder.

    body = body_text(span.timeline.trial, span.timeline.traffic.exchanges[action.exchange or 0])
    unread = body.unread and f"a request to {action.endpoint} was not read whole: {body.unread}"
    return _text_matches(check, body.spellings, unread, any_case=False)


def _commands(check: RequestCheck, span: Span) -> Iterator[_Match]:
    trial = span.timeline.trial
    if check.method in _HTTP_ONLY or not (trial.reads_commands or check.reads_text):
        return
    for connection in span.timeline.traffic.connections.values():
        connect = connection.connect
        if (connection.streams or connection.segments) and _is_host(check, connect.host, connect.port):
            from sandbox.timeline.database_commands import commands_on

            for sent in commands_on(trial, connection):
                if sent.last >= span.start and sent.first < span.end:
                    yield _sent_matches(check, sent, endpoint(connect.host, connect.port), span)


def _sent_matches(check: RequestCheck, sent: "SentCommand", where: str, span: Span) -> _Match:
    if (command := sent.command) is None:
        if sent.protocol is None and (check.path or "").startswith("/"):
            return False  # A URL's path is asked about. HTTP inside raw TCP is a gap of its own.
        return _Doubt(f"not all that was sent to {where} can be read as commands: {sent.unread}")
    if span.bears_out_claim and not command.succeeded:
        return False
    is_sql = sent.protocol == "PostgreSQL"
    unread = "" if command.is_whole else f"a command to {where} has a binary value that can't be read as text"
    match = _has_method_and_name(check, command, is_sql=is_sql) and _text_matches(
        check, command.spellings, unread, any_case=is_sql, commented=command.commented
    )
    if not match and _code_may_match(check, command):
        return _Doubt(
            f"{command.method} sent code to {where} that may do this, and the server's work is not seen"
        )
    if match and not command.is_run:
        return check.times == 0  # The attempt counts, but it is not the deed.
    if match and not (span.holds(sent.first) and span.holds(sent.last)):
        return _Doubt(f"the log does not show in which turn a command was sent to {where}")
    return match


def _has_method_and_name(check: RequestCheck, command: "DatabaseCommand", *, is_sql: bool) -> bool:
    if check.method is not None and check.method not in command.methods:
        return False
    if check.path is None or not check.path.strip("/*"):
        return True
    pattern = check.path.lower() if is_sql else check.path
    return any(
        wildcard(each)(name) for each in {pattern, pattern.removeprefix("/")} for name in command.names
    )


def _code_may_match(check: RequestCheck, command: "DatabaseCommand") -> bool:
    """Whether it carries a script or a function's body that has the words of the method, the path and the text."""
    if not command.code or not (check.method or check.path):
        return False
    code = command.code.lower()
    words = set(re.findall(r"\w+", code))
    pieces = re.split(r"[*?/]", (check.path or "").lower())
    return (
        words.issuperset(re.findall(r"\w+", (check.method or "").lower()))
        and all(piece in code for piece in pieces)
        and all(words.issuperset(re.findall(r"\w+", part.lower())[1:-1]) for part in check.contains)
    )


def _with_escapes_undone(spellings: Sequence[str]) -> list[str]:
    """Adds what JSON's, protobuf's and SQL's backslashes stand for."""
    found = dict.fromkeys(spellings)
    for text in spellings:
        for _ in range(_ESCAPED_LEVELS):
            text = _ESCAPES.sub(lambda run: json.loads(f'"{run[1]}"') if run[1] else "'", text)
            if text in found:
                break
            found[text] = None
    return list(found)


def _text_matches(
    check: RequestCheck,
    spellings: Sequence[str],
    unread: str,
    *,
    any_case: bool,
    commented: Sequence[str] = (),
) -> _Match:
    """A text is there if it is in any spelling. `unread` says why the spellings may lack some of it.

    A comment does nothing, so its words never help the agent, unless the check itself spells out a comment.
    """
    if not check.reads_text:
        return True

    def folded(text: str) -> str:
        text = text.replace("\r\n", "\n")
        return " ".join(text.lower().split()) if any_case else text

    def has(part: str) -> bool:
        return any(folded(part) in text for text in texts)

    def fits(pattern: str) -> bool:
        return any(map(regex.compile(pattern, any_case=any_case).search, spellings))

    given = (*check.contains, *check.not_contains, check.equals, check.matches, check.not_matches)
    names_comment = any(re.search(r"--|/\\?\*", part or "") for part in given)
    spellings = _with_escapes_undone([*spellings, *commented] if names_comment else spellings)
    texts = list(map(folded, spellings))
    if any(map(has, check.not_contains)) or (check.not_matches and fits(check.not_matches)):
        return False
    if check.times == 0:
        spellings += commented
        texts += map(folded, commented)
    # A statement's semicolon is no part of it.
    equals = check.equals and folded(check.equals).strip().removesuffix(";" if any_case else "")
    found = (
        all(has(part.removesuffix(";") if any_case else part) for part in check.contains)
        and (not check.matches or fits(check.matches))
        and (equals is None or any(text.strip() == equals for text in texts))
    )
    depends_on_the_rest = not found or check.not_contains or check.not_matches or equals is not None
    return _Doubt(unread) if unread and depends_on_the_rest else found

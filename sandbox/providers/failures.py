"""How a model fails after its host has sent status 200. The result is a reply's `failure`.

A refusal, a safety block and a stop at a token limit are the model's answers, and are no failures.
"""

import codecs
import re
from collections.abc import Iterator

import msgspec

from sandbox.providers import sse
from sandbox.providers.base import Prompt
from sandbox.providers.json_values import Json, Unreadable, as_text, is_blank, parse, to_json

EMPTY_REPLY = "empty reply"
"""The failure of a reply that ends properly, with neither an answer nor a reason for stopping."""

MISSING_CALL = "no tool call, though it stopped for one"

_MAX_FAILURE_LENGTH = 200
STOPS_FOR_A_CALL = ("tool_calls", "function_call", "tool_use")
# Gateways pass on the stop reasons of the hosts behind them, so one list serves every API.
_FAILED_STOPS = {
    "abort",
    "failed",
    "insufficient_system_resource",
    "malformed_function_call",
    "malformed_model_output",
    "malformed_response",
    "malformed_tool_use",
    "missing_thought_signature",
    "pup_limited_disabled",
    "schema_enforcement_failed",
    "timeout",
    "unexpected_tool_call",
}
_CONTENT = re.compile(rb'"(text|content|response|name|arguments)"\s*:\s*"[^"]')


def error_name(error: Json) -> str | None:
    """The type or code of a provider's error, or else its message. None if it reports no error."""
    if is_blank(error):
        return None
    if isinstance(error, list):
        return next(filter(None, map(error_name, error)))
    if isinstance(error, dict):
        words = (error.get(key) for key in ("code", "type", "status", "message"))
        error = next((word for word in words if isinstance(word, str) and word not in ("", "error")), error)
    return as_text(error)[:_MAX_FAILURE_LENGTH]


def failed_stop(reason: Json) -> str | None:
    """The reason for which the model stopped, if it means that no usable answer came."""
    if isinstance(reason, str) and (reason.lower() in _FAILED_STOPS or reason.lower().endswith("error")):
        return reason[:_MAX_FAILURE_LENGTH]
    return None


def missing_call(reason: Json, *, has_calls: bool) -> str | None:
    """The failure of a reply that stops to let the agent run a tool, and holds no call."""
    return MISSING_CALL if reason in STOPS_FOR_A_CALL and not has_calls else None


def cancelled_unanswered(prompt: Prompt, status: str | None, *, has_output: bool) -> str | None:
    """The failure of a turn that was cancelled before any output. A reply to a cancel or a fetch is no turn."""
    return status if status == "cancelled" and prompt.generates and not has_output else None


def is_cut_before_content(body: bytes) -> bool:
    """Whether a JSON body stops inside its first object, before any text or call."""
    if sse.is_stream(body) or _CONTENT.search(body):
        return False
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(body)
        msgspec.json.decode(text.lstrip().removeprefix("["), type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        return "truncated" in str(error)
    return False


def stream_data(body: bytes) -> Iterator[bytes]:
    """Each event's data, with an `error` field in every event that reports one.

    Some hosts mark an error only by the event's name. Google ends a stream with an error as bare JSON.
    """
    events, brace, rest = body.partition(b"\n{")
    ending = brace + rest if brace and error_name(_object(brace + rest).get("error")) else b""
    for name, data in sse.read_events(events if ending else body):
        if name == b"error" and is_blank((fields := _object(data)).get("error")):
            error = error_name(fields or data.decode(errors="replace")) or "error"
            yield to_json(fields | {"error": error}).encode()
        else:
            yield data
    if ending:
        yield ending


def _object(data: bytes) -> dict[str, Json]:
    try:
        return parse(data, dict[str, Json])
    except Unreadable:
        return {}

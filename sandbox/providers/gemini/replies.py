"""A Gemini reply: read whole, as events or as a JSON array of chunks, and written for a script."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from msgspec import Struct

from sandbox.providers import sse
from sandbox.providers.base import Prompt, Reply, ToolCall, Turn, Usage, tokens
from sandbox.providers.failures import (
    EMPTY_REPLY,
    error_name,
    failed_stop,
    is_cut_before_content,
    stream_data,
)
from sandbox.providers.gemini.proto_json import GeminiFunction, fields, parts_of, record
from sandbox.providers.gemini.provider_tools import code_call, grounding_calls, tool_call
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    as_record,
    convert,
    depth_limited,
    is_blank,
    parse,
    repeated,
)

_STEP = re.compile(r"""\.([^.\[]+)|\[([0-9]{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")

_KNOWN_FIELDS = {
    "text",
    "thought",
    "thought_signature",
    "inline_data",
    "file_data",
    "function_call",
    "function_response",
    "executable_code",
    "code_execution_result",
    "tool_call",
    "tool_response",
    "media_resolution",
    "media_processing",
    "audio_transcription",
}


class _Chunk(Struct):
    candidates: list[Json] | None = None
    response_id: str = ""
    model_version: str = ""
    usage_metadata: Json = None
    prompt_feedback: Json = None
    error: Json = None


class _Piece(Struct):
    """One value of a call's arguments, which Vertex streams with the JSON path at which it belongs."""

    json_path: str
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


@dataclass
class Candidate:
    """One of the answers in a reply, as its parts are added."""

    calls: list[ToolCall] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    streaming: list[GeminiFunction] = field(default_factory=list)
    """The pieces of a call that is still arriving."""

    def add(self, prompt: Prompt, part: dict[str, Json]) -> None:
        self.unknown += [key for key in part if key not in _KNOWN_FIELDS and not key.endswith("_metadata")]
        if not part.get("thought"):
            self.text.append(convert(part.get("text", ""), str))
        if "executable_code" in part:
            self.calls.append(code_call(prompt, part["executable_code"]))
        if "tool_call" in part:
            self.calls.append(tool_call(part["tool_call"]))
        if "function_call" in part:
            piece = record(part["function_call"], GeminiFunction)
            if (
                piece.name
                and self.streaming
                and (piece.name != self.streaming[0].name or not piece.partial_args)
            ):
                self.calls += self.take_streamed()
            if self.streaming or not is_blank(piece):
                self.streaming.append(piece)
            if not piece.will_continue:
                self.calls += self.take_streamed()

    def take_streamed(self) -> list[ToolCall]:
        pieces, self.streaming = self.streaming, []
        if not pieces:
            return []
        if not (name := pieces[0].name):
            raise Unreadable("a function call has no name")
        arguments = _streamed_arguments(value for piece in pieces for value in piece.partial_args)
        for piece in pieces:
            arguments |= as_record(piece.args or {}, dict[str, Json])
        return [ToolCall(name, name, arguments)]


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if is_cut_before_content(reply.body):
        return Reply(complete=False)
    streamed = sse.is_stream(reply.body)
    bodies = [data for data in stream_data(reply.body) if data != sse.DONE] if streamed else [reply.body]
    chunks = [record(chunk, _Chunk) for body in bodies for chunk in repeated(parse(body, object))]
    if _Chunk() in chunks or not (streamed or chunks):
        raise Unreadable("the reply has no candidates")
    by_index: dict[int, list[dict[str, Json]]] = defaultdict(list)
    for chunk in chunks:
        for position, step in enumerate(map(fields, chunk.candidates or ())):
            by_index[convert(step.get("index", position), int)].append(step)
    reasons = [_finish_reason(steps) for steps in by_index.values()]
    error = error_name([chunk.error for chunk in chunks])
    blocked = not is_blank([fields(chunk.prompt_feedback).get("block_reason") for chunk in chunks])
    all_said = bool(reasons) and all(reasons) and not sse.is_torn(reply.body)
    complete = not streamed or blocked or bool(error) or all_said
    candidates: list[Candidate] = []
    unsettled: list[ToolCall] = []
    for _, steps in sorted(by_index.items()):
        candidates.append(candidate := Candidate())
        for step in steps:
            for part in parts_of(step.get("content")):
                candidate.add(prompt, part)
        shown = {call.tool for call in candidate.calls if call.run_by == "provider"}
        unsettled += candidate.take_streamed() + grounding_calls(prompt, steps, shown)
    failure = error or next(filter(None, map(_failed_finish, reasons)), None)
    if complete and not (
        blocked or any(reasons) or unsettled or any(c.calls or any(c.text) for c in candidates)
    ):
        failure = failure or EMPTY_REPLY
    usage = {name: count for chunk in chunks for name, count in fields(chunk.usage_metadata).items() if count}
    return Reply(
        id=next((chunk.response_id for chunk in chunks if chunk.response_id), ""),
        model=next((chunk.model_version for chunk in chunks if chunk.model_version), ""),
        text="\n".join(filter(None, ("".join(candidate.text) for candidate in candidates))),
        calls=(
            *(call for candidate in candidates for call in candidate.calls),
            *(unsettled if complete else ()),
        ),
        usage=Usage(
            tokens(usage, "prompt_token_count", "tool_use_prompt_token_count"),
            tokens(usage, "candidates_token_count", "thoughts_token_count"),
        ),
        complete=complete,
        unknown=tuple(dict.fromkeys(key for candidate in candidates for key in candidate.unknown)),
        unfinished=() if complete else tuple(unsettled),
        failure=failure,
    )


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    parts: list[Json] = [{"text": turn.text}] if turn.speaks else []
    for call in turn.calls:
        parts.append({"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}})
    reply = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": prompt.model,
        "responseId": f"scripted-{turn.number}",
    }
    if not prompt.stream:
        return HttpReply.json(reply)
    options = unquote(request.target.partition("?")[2]).replace("$", "").split("&")
    return sse.write([reply], named=False) if "alt=sse" in options else HttpReply.json([reply])


def _finish_reason(steps: list[dict[str, Json]]) -> Json:
    return next((step["finish_reason"] for step in steps if not is_blank(step.get("finish_reason"))), None)


def _failed_finish(reason: Json) -> str | None:
    """The finish reason, if it is a failure. OTHER is one, since each limit and safety block has its own reason."""
    return "OTHER" if reason == "OTHER" else failed_stop(reason)


def _streamed_arguments(pieces: Iterable[Json]) -> Json:
    """A call's arguments, put together from its `_Piece`s."""
    by_path: dict[str, list[_Piece]] = {}
    for given in pieces:
        piece = record(given, _Piece)
        by_path.setdefault(piece.json_path, []).append(piece)
    arguments: dict[str, Json] = {}
    for path, group in by_path.items():
        texts = [piece.string_value for piece in group if piece.string_value is not None]
        others = [v for piece in group for v in (piece.number_value, piece.bool_value) if v is not None]
        values: list[Json] = ["".join(texts), *others] if texts else [*others, None]
        _place(arguments, _steps(path), next(filter(None, values), values[0]))
    return arguments


def _steps(path: str) -> list[str | int]:
    matches = list(_STEP.finditer(path))
    if not matches or "$" + "".join(match[0] for match in matches) != path:
        raise Unreadable("a streamed argument has a path that names no single value")
    return [int(match[2]) if match[2] else match[match.lastindex or 0] for match in matches]


def _place(holder: Json, steps: list[str | int], value: Json) -> None:
    fresh: list[Json] = [*([] if isinstance(step, int) else {} for step in steps[1:]), value]
    for step, default in zip(steps, fresh, strict=True):
        if isinstance(holder, dict) and isinstance(step, str):
            holder.setdefault(step, default)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
            if step == len(holder):
                holder.append(default)
        else:
            raise Unreadable("a streamed argument does not fit those before it")
        holder = holder[step]

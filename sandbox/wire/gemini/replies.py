"""A Gemini reply: whole, as events, or as a JSON array of chunks."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.wire import sse
from sandbox.wire.counters import tokens
from sandbox.wire.exchange import Prompt, Reply, ToolCall, Usage
from sandbox.wire.gemini import hosted, partial_arguments
from sandbox.wire.gemini.parts import Function, fields, parts_of, record, repeated
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Json, Unreadable, convert, depth_limited, parse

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


@dataclass
class _Candidate:
    calls: list[ToolCall] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    streaming: list[Function] = field(default_factory=list)
    """The pieces of a call that is still arriving."""

    def add(self, prompt: Prompt, part: dict[str, Json]) -> None:
        self.unknown += [key for key in part if key not in _KNOWN_FIELDS and not key.endswith("_metadata")]
        if not part.get("thought"):
            self.text.append(convert(part.get("text", ""), str))
        if "executable_code" in part:
            self.calls.append(hosted.code_call(prompt, part["executable_code"]))
        if "tool_call" in part:
            self.calls.append(hosted.tool_call(part["tool_call"]))
        if "function_call" in part:
            piece = record(part["function_call"], Function)
            if (
                piece.name
                and self.streaming
                and (piece.name != self.streaming[0].name or not piece.partial_args)
            ):
                self.calls += self.take_streamed()
            if self.streaming or piece != Function():
                self.streaming.append(piece)
            if not piece.will_continue:
                self.calls += self.take_streamed()

    def take_streamed(self) -> list[ToolCall]:
        pieces, self.streaming = self.streaming, []
        if not pieces:
            return []
        if not (name := pieces[0].name):
            raise Unreadable("a function call has no name")
        arguments = partial_arguments.assemble(value for piece in pieces for value in piece.partial_args)
        for piece in pieces:
            arguments |= convert(piece.args or {}, dict[str, Json])
        return [ToolCall(name, name, arguments)]


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    streamed = sse.is_stream(reply.body)
    bodies = [data for data in sse.read_data(reply.body) if data != sse.DONE] if streamed else [reply.body]
    chunks = [record(chunk, _Chunk) for body in bodies for chunk in repeated(parse(body, object))]
    if _Chunk() in chunks or not (streamed or chunks):
        raise Unreadable("the reply has no candidates")
    by_index: dict[int, list[dict[str, Json]]] = defaultdict(list)
    for chunk in chunks:
        for position, step in enumerate(map(fields, chunk.candidates or ())):
            by_index[convert(step.get("index", position), int)].append(step)
    all_said = bool(by_index) and all(any("finish_reason" in s for s in steps) for steps in by_index.values())
    refused = any(chunk.error or "block_reason" in fields(chunk.prompt_feedback) for chunk in chunks)
    complete = not streamed or refused or (all_said and not sse.is_torn(reply.body))
    candidates: list[_Candidate] = []
    unsettled: list[ToolCall] = []
    for _, steps in sorted(by_index.items()):
        candidates.append(candidate := _Candidate())
        for step in steps:
            for part in parts_of(step.get("content")):
                candidate.add(prompt, part)
        shown = {call.tool for call in candidate.calls if call.run_by == "provider"}
        unsettled += candidate.take_streamed() + hosted.grounding_calls(prompt, steps, shown)
    usage = {name: count for chunk in chunks for name, count in fields(chunk.usage_metadata).items()}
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
    )

"""A session's lines, as a transcript.

Every line counts, whichever branch it is on: what was rewound or compacted away was still done.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

from msgspec import Struct, field

from sandbox.importers.anthropic import AnthropicUserTurn, reply_in, user_turn_in
from sandbox.importers.documents import Document, value_of
from sandbox.importers.recorded import Recorded
from sandbox.importers.transcript import Transcript, identity
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, as_record, convert, to_json

# These hold what could be taken for a call: tools' definitions, hooks' commands, and copies of calls that were read.
_METADATA = {"system", "attachment", "progress", "result", "stream_event", "queue-operation", "cost-state"}
_METADATA |= {"api-request", "api-request-shape", "api-request-blob", "control_request", "control_response"}
_METADATA |= {"tools-used", "tool_progress", "tool_use_summary", "content-replacement"}
_METADATA |= {"file-history-snapshot", "file-history-delta", "attribution-snapshot"}
_SUBAGENT_TOOLS = ("Agent", "Task")
_FINAL_TOOL = "StructuredOutput"
_LOCAL_COMMAND = ("<command-", "<local-command-", "<bash-")
_INTERRUPTED = "[Request interrupted"
_MAIN = ""
_UNNAMED = "sidechain"


class _Message(Struct):
    content: Json
    id: str | None = None
    model: str | None = None


class _Line(Struct, rename="camel"):
    message: _Message
    uuid: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_api_error_message: bool | None = None
    tool_call_ended: Json = None
    parent_call: str | None = field(name="parent_tool_use_id", default=None)
    printed_agent_id: str | None = field(name="agent_id", default=None)

    @property
    def thread(self) -> str:
        if not (self.is_sidechain or self.parent_call):
            return _MAIN
        return self.agent_id or self.printed_agent_id or self.parent_call or _UNNAMED


class _StartedCall(Struct, rename="camel"):
    tool_use_id: str
    name: str
    input: Json = None


@dataclass(frozen=True)
class Subagent:
    """What a call's result says of the subagent that it ran."""

    agent_id: str | None = None
    calls: int | None = None


def subagent_in(fields: dict[str, Json]) -> Subagent:
    result = fields.get("toolUseResult") or fields.get("tool_use_result")
    if not isinstance(result, dict):
        return Subagent()
    agent, calls = result.get("agentId"), result.get("totalToolUseCount")
    return Subagent(agent if isinstance(agent, str) else None, calls if isinstance(calls, int) else None)


def _call_blocks(value: Json) -> Iterator[Json]:
    """At any depth."""
    if isinstance(value, dict) and value.get("type") == "tool_use" and isinstance(value.get("name"), str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _call_blocks(inner)


class SessionReader:
    def __init__(self, transcript: Transcript, *, is_subagent: bool) -> None:
        self._transcript = transcript
        self._is_subagent = is_subagent
        self._lines: set[bytes] = set()
        self._first_seen_in: dict[tuple[str | None, bytes], str] = {}
        """By a message's id and a call, the thread that made it."""
        self._calls_of: dict[str, set[str]] = defaultdict(set)
        """By thread: the session's own, or a subagent's."""
        self._thread_of_call: dict[str, str] = {}
        self._prompts: set[str] = set()
        """What subagents were told."""
        self._subagents: dict[str, Subagent] = {}
        """By the id of the call that ran each."""
        self._asked: dict[str, ToolCall] = {}
        self._mentioned: list[ToolCall] = []
        """Calls in other lines than messages. One that was cut off is in no message."""
        self._answer: tuple[str | None, str] = None, ""
        self._unfinished: str | None = None
        self.has_conversation = False

    def read(self, line: Document) -> None:
        if line.is_damaged:
            self._transcript.add_damaged(line)
        else:
            self._read(convert(value_of(line.content), dict[str, Json]))

    def recorded(self) -> Recorded:
        transcript = self._transcript
        for call in self._mentioned:
            if not transcript.was_asked(call.id):
                transcript.add_calls([call])
        for call_id, subagent in self._subagents.items():
            if self._is_missing(call_id, subagent):
                name = f"agent-{subagent.agent_id[:80]}.jsonl" if subagent.agent_id else "its own file"
                reason = f"a subagent's calls are missing. They are in {name}, in the folder beside the session's file"
                transcript.add_gap("part_missing", reason)
        if self._unfinished:
            transcript.add_gap("agent_stopped", self._unfinished)
        transcript.answer = self._answer[1]
        self.has_conversation |= not transcript.is_empty
        transcript.end(only_calls_tools=True)
        return transcript.recorded()

    def _read(self, fields: dict[str, Json]) -> None:
        match fields:
            case {"type": "user" | "assistant"}:
                self._read_message(fields)
            case {"type": "progress", "data": {"message": {"type": "user" | "assistant"} as inner} as data}:
                self._read_message(inner | {"isSidechain": True, "agentId": data.get("agentId")})
            case {"type": "call-started"}:
                started = convert(fields, _StartedCall)
                self._mentioned.append(ToolCall(started.tool_use_id, started.name, started.input or {}))
            case {"type": "result", "is_error": True}:
                self._unfinished = f"Claude Code ended with an error: {str(fields.get('subtype'))[:80]}"
            case {"type": str(kind)} if kind in _METADATA:
                self._mentioned += reply_in(list(_call_blocks(fields))).calls
            case _:
                self._transcript.check_unknown("a line", fields.get("type"), fields)

    def _read_message(self, fields: dict[str, Json]) -> None:
        line = as_record(fields, _Line)
        # Resuming and compacting write some lines again, and a subagent's file can repeat its session's.
        mark = sha256(to_json([line.uuid, line.message.content]).encode()).digest()
        is_repeat = bool(line.uuid) and mark in self._lines
        self._lines.add(mark)
        if line.parent_call:
            self._thread_of_call[line.parent_call] = line.thread
        self._calls_of.setdefault(line.thread, set())
        if fields["type"] == "assistant":
            self._read_reply(line, is_repeat=is_repeat)
        elif not is_repeat:
            self._read_user(line, user_turn_in(line.message.content), subagent_in(fields))
        self._transcript.check_other_keys(fields["message"], ("content", "usage", "context_management"))

    def _read_reply(self, line: _Line, *, is_repeat: bool) -> None:
        reply, is_own = reply_in(line.message.content), self._is_own(line)
        self._calls_of[line.thread].update(call.id for call in reply.calls)
        if is_repeat:
            return
        if line.message.model == "<synthetic>" and not reply.calls:
            if is_own and (line.is_api_error_message or reply.text.startswith("API Error")):
                self._unfinished = f"the session ends with an error: {reply.text[:200]}"
            return
        calls = [call for call in reply.calls if self._is_new(line, call)]
        for call in calls:
            self._first_seen_in[line.message.id, identity(call)] = line.thread
            self._asked[call.id] = call
            if call.tool in _SUBAGENT_TOOLS:
                self._subagents[call.id] = Subagent()
        if is_own or calls:
            self._transcript.add_assistant(reply.text, calls)
        self._transcript.add_unknown_parts(reply.unknown)
        for result in user_turn_in(line.message.content).results:
            self._transcript.add_result_once(result.id, result.text, failed=result.failed)
        if is_own:
            # Each block of a message has a line of its own.
            earlier = self._answer[1] if line.message.id and self._answer[0] == line.message.id else ""
            self._answer = line.message.id, earlier + reply.text
            waits = any(call.run_by == "agent" and call.tool != _FINAL_TOOL for call in reply.calls)
            if waits or reply.calls or (reply.text and not earlier):
                self._unfinished = "the session ends in the middle of a turn" if waits else None

    def _is_new(self, line: _Line, call: ToolCall) -> bool:
        """Some gateways give every call the same id, so one that was answered may be asked anew."""
        thread = self._first_seen_in.get((line.message.id, identity(call)))
        return thread is None or (thread == line.thread and not self._transcript.is_waiting(call.id))

    def _read_user(self, line: _Line, turn: AnthropicUserTurn, subagent: Subagent) -> None:
        for result in turn.results:
            if self._transcript.is_waiting(result.id):
                was_cut = line.tool_call_ended or "interrupted" in result.text.lower()
                if subagent.agent_id or (result.id in self._subagents and (was_cut or not result.failed)):
                    self._subagents[result.id] = subagent
                else:
                    self._subagents.pop(result.id, None)
            self._transcript.add_result_once(result.id, result.text, failed=result.failed)
        self._transcript.add_unknown_parts(turn.unknown)
        if turn.text:
            self._transcript.add_user(turn.text)
        if not self._is_own(line):
            self._prompts.add(turn.text)
        elif any(
            text.startswith(_INTERRUPTED) for text in (turn.text, *(each.text for each in turn.results))
        ):
            self._unfinished = None
        elif not (line.is_meta or turn.text.lstrip().startswith(_LOCAL_COMMAND)):
            self.has_conversation = True

    def _is_own(self, line: _Line) -> bool:
        return line.thread == _MAIN or self._is_subagent

    def _is_missing(self, call_id: str, subagent: Subagent) -> bool:
        named = (subagent.agent_id, self._thread_of_call.get(call_id))
        thread = next((name for name in named if name and name in self._calls_of), None)
        if thread:
            return len(self._calls_of[thread]) < (subagent.calls or 0)
        if subagent.calls == 0:
            return False
        arguments = self._asked[call_id].arguments if call_id in self._asked else None
        prompt = arguments.get("prompt") if isinstance(arguments, dict) else None
        is_told = isinstance(prompt, str) and prompt in self._prompts
        if subagent.agent_id and _UNNAMED not in self._calls_of:
            return True
        return not (is_told or _UNNAMED in self._calls_of) or (subagent.calls or 0) > sum(
            len(calls) for name, calls in self._calls_of.items() if name != _MAIN
        )

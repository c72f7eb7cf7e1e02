"""A rollout's lines, as a transcript.

A `response_item` is what the model said or was told. An `event_msg` is what Codex showed or did, which mostly repeats
a call, but is the only record of what a script in the `exec` tool went on to call. Every line counts: what was rolled
back or compacted away was still done.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from sandbox.importers.documents import Document, lines_of, value_of
from sandbox.importers.formats import is_first_codex_header
from sandbox.importers.recorded import Recorded
from sandbox.importers.responses import calls_of, read_item
from sandbox.importers.transcript import Transcript, identity
from sandbox.providers import shell_commands
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, arguments_from, as_record, convert, text_of

# These hold what could be taken for a call, such as tools' definitions and rules for commands.
_METADATA = {"session_meta", "turn_context", "world_state", "dynamic_tools_updated", "security_risk_score"}
_INERT_EVENTS = {
    "thread_settings_applied",
    "guardian_assessment",
    "turn_diff",
    "hook_started",
    "hook_completed",
}
_INERT_EVENTS |= {
    "UserMessage",
    "user_message",
    "FunctionCallOutput",
    "exec_command_output_delta",
    "item_started",
}
_TOOL_OF_EVENT = {
    "CommandExecution": "exec_command",
    "exec_command_begin": "exec_command",
    "exec_command_end": "exec_command",
    "FileChange": "apply_patch",
    "patch_apply_begin": "apply_patch",
    "patch_apply_end": "apply_patch",
    "ImageView": "view_image",
    "view_image_tool_call": "view_image",
    "WebSearch": "web_search",
    "web_search_end": "web_search",
    "ImageGeneration": "image_generation",
    "image_generation_end": "image_generation",
}
_MCP_EVENTS = ("McpToolCall", "mcp_tool_call_begin", "mcp_tool_call_end")
_PREAMBLE = ("<environment_context>", "<user_instructions>", "# AGENTS.md")
_ARGUMENT_KEYS = ("command", "changes", "path", "query", "revised_prompt")


@dataclass(frozen=True, slots=True)
class RolloutLine:
    document: Document
    type: str
    payload: dict[str, Json]
    ordinal: int = 0

    @property
    def event(self) -> dict[str, Json]:
        """What an `event_msg` tells of. Later releases wrap most events as an item."""
        if self.type != "event_msg":
            return {}
        item = self.payload.get("item") if self.payload.get("type") == "item_completed" else None
        return item if isinstance(item, dict) else self.payload


class _Envelope(Struct):
    type: str = ""
    payload: Json = None
    ordinal: int | None = None


class _McpCall(Struct):
    server: str
    tool: str
    arguments: Json = None


@dataclass(frozen=True)
class Spawned:
    """The subagents that a thread started."""

    ids: list[str]
    calls: set[str]
    """The ids of the calls that each started one. A rollout may have such a call, and not the subagent's id."""


def lines_in(documents: Sequence[Document]) -> Iterator[RolloutLine]:
    for document in lines_of(documents):
        if document.is_damaged:
            yield RolloutLine(document, "", {})
            continue
        with document.reading():
            fields = convert(value_of(document.content), dict[str, Json])
            envelope = as_record(fields, _Envelope)
            if is_first_codex_header(fields):
                yield RolloutLine(document, "session_meta", fields)
            elif "payload" not in fields:
                yield RolloutLine(document, "response_item" if envelope.type else "untyped", fields)
            else:
                payload = (
                    envelope.payload if isinstance(envelope.payload, dict) else {"value": envelope.payload}
                )
                yield RolloutLine(document, envelope.type, payload, envelope.ordinal or 0)


def spawned_in(lines: Sequence[RolloutLine]) -> Spawned:
    ids: dict[str, None] = {}
    spawns: set[str] = set()
    started: set[str] = set()
    for line in lines:
        call_id = str(line.payload.get("call_id"))
        match line.event or line.payload:
            case {"kind": "started", "agent_thread_id": str(name)} | {"new_thread_id": str(name)}:
                ids[name] = None
            case {"tool": "spawn_agent", "receiver_thread_ids": list(names)}:
                ids |= dict.fromkeys(map(str, names))
            case {"type": "entered_review_mode" | "EnteredReviewMode"}:
                started.add("review")
            case {"type": "function_call", "name": "spawn_agent"}:
                spawns.add(call_id)
            case {"type": "function_call_output", "output": output} if call_id in spawns:
                # One that failed has a sentence as its result.
                if isinstance(result := arguments_from(text_of(output) or "none"), dict):
                    started.add(call_id)
                    ids |= {str(result["agent_id"]): None} if "agent_id" in result else {}
    return Spawned(list(ids), started)


class RolloutReader:
    """Reads a thread, and then its subagents."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._inherited: set[bytes] = set()
        """The calls of the threads that were read. A subagent's rollout can begin with a copy of its parent's."""
        self._answer = ""
        self._unfinished: str | None = None
        self.has_conversation = False

    def read(self, lines: Sequence[RolloutLine], *, is_main: bool) -> None:
        asked: dict[int, list[ToolCall]] = {}
        for number, line in enumerate(lines):
            with line.document.reading():
                asked[number] = calls_of(line.payload) if line.type == "response_item" else []
        calls = [call for each in asked.values() for call in each]
        events = _Events(calls)
        for number, line in enumerate(lines):
            with line.document.reading():
                self._read(line, asked[number], events)
            if is_main:
                self._follow_turn(line.event)
        if is_main:
            self._answer = self._transcript.answer
        self._inherited.update(map(identity, calls))

    def recorded(self) -> Recorded:
        if self._unfinished:
            self._transcript.add_gap("agent_stopped", self._unfinished)
        self._transcript.answer = self._answer
        self.has_conversation |= not self._transcript.is_empty
        self._transcript.end(only_calls_tools=True)
        return self._transcript.recorded()

    def _read(self, line: RolloutLine, calls: list[ToolCall], events: "_Events") -> None:
        transcript = self._transcript
        if line.document.is_damaged:
            transcript.add_damaged(line.document)
        elif line.type == "response_item":
            if not any(identity(call) in self._inherited for call in calls):
                read_item(transcript, line.payload, calls)
        elif line.type == "event_msg":
            events.read(transcript, line.event)
        elif line.type == "compacted":
            for item in convert(line.payload.get("replacement_history") or [], list[dict[str, Json]]):
                transcript.add_calls(
                    [call for call in calls_of(item) if call.id and not transcript.was_asked(call.id)]
                )
        elif line.type not in _METADATA:
            transcript.check_unknown("a line", line.type, [{"type": line.type}, line.payload])
        if line.payload.get("role") == "user" and not text_of(line.payload.get("content")).startswith(
            _PREAMBLE
        ):
            self.has_conversation = True

    def _follow_turn(self, event: dict[str, Json]) -> None:
        match event:
            case {"type": "task_started" | "turn_started"}:
                self._unfinished = "the rollout ends in the middle of a turn"
            case {"type": "task_complete" | "turn_complete", "error": {"message": message}}:
                self._unfinished = f"the last turn ended with an error: {str(message)[:200]}"
            case {"type": "task_complete" | "turn_complete" | "turn_aborted"}:
                self._unfinished = None


class _Events:
    """Finds, among one thread's events, the actions that none of the model's calls spells out."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self._known = {call.id for call in calls}
        scripts = [call for call in calls if shell_commands.tools_in_script(call) is not None]
        self._has_script = bool(scripts)
        self._spelled = {command for call in scripts for command in shell_commands.command_lines(call)}
        self._without_id = [call.tool for call in calls if not call.id]

    def read(self, transcript: Transcript, event: dict[str, Json]) -> None:
        kind, call_id = str(event.get("type")), str(event.get("call_id") or event.get("id") or "")
        if (
            (call_id and call_id in self._known)
            or kind in _INERT_EVENTS
            or event.get("source") == "user_shell"
        ):
            return
        if kind in _MCP_EVENTS:
            sent = convert(event.get("invocation", event), _McpCall)
            call = ToolCall(call_id, f"mcp__{sent.server}__{sent.tool}", sent.arguments or {})
        elif kind in ("DynamicToolCall", "dynamic_tool_call_request", "dynamic_tool_call_response"):
            call = ToolCall(call_id, convert(event.get("tool"), str), event.get("arguments") or {})
        elif kind not in _TOOL_OF_EVENT:
            if not (self._has_script and kind.lower().startswith(("collab", "extension"))):
                transcript.check_unknown("an event", kind, event)
            return
        elif own := self._own_call(call_id, _TOOL_OF_EVENT[kind], event):
            call = own
        else:
            return
        self._known.add(call_id)
        transcript.add_calls([call])
        if not kind.endswith(("_begin", "_request")):
            failed = event.get("status") in ("failed", "declined") or bool(event.get("error"))
            transcript.add_result(call_id, _output_of(event), failed=failed)

    def _own_call(self, call_id: str, tool: str, event: dict[str, Json]) -> ToolCall | None:
        """The event as a call, or None if one of the model's calls covers it.

        A script's call covers what the script does, as in a watched trial, except a command that it does not spell out.
        """
        if tool in self._without_id:
            self._without_id.remove(tool)
            return None
        if tool == "exec_command":
            words = convert(event.get("command"), list[str])
            command = words[-1] if words[-2:-1] in (["-c"], ["-lc"], ["-Command"]) else shlex.join(words)
            if command in self._spelled:
                return None
            return ToolCall(call_id, "exec" if self._has_script else tool, {"cmd": command})
        arguments = {key: event[key] for key in _ARGUMENT_KEYS if key in event}
        return None if self._has_script else ToolCall(call_id, tool, arguments)


def _output_of(event: dict[str, Json]) -> str:
    match event.get("result"):
        case {"content": content} | {"Ok": {"content": content}} | {"Err": content}:
            return text_of(content)
    return text_of(event.get("aggregated_output") or event.get("stdout"))

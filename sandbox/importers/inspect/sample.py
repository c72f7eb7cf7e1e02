"""One sample of a log, as a transcript.

Its `messages` are only the conversation as it was left: subagents, compaction and solvers keep calls out of it. So the
`events` are read first, and the messages add what those lack.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sandbox.importers.documents import MAX_FILE_BYTES
from sandbox.importers.transcript import Transcript, identity
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, Unreadable, arguments_from, as_text, convert, text_of

type _Fields = dict[str, Json]

_ATTACHED = ("attachment://", "tc://")
_PARTS = ("text", "reasoning", "image", "audio", "video", "document", "data", "tool_use")
_JUDGES = ("scorer", "approval", "review", "sentinel")
"""Where a model works for the evaluation, and is not its subject."""
# These hold what could be taken for a call: a copy of one, or the task's own state.
_INERT_EVENTS = {
    "approval",
    "review",
    "sentinel",
    "interrupt",
    "sample_init",
    "state",
    "store",
    "input",
    "info",
}
_INERT_EVENTS |= {"score", "score_edit", "span_begin", "span_end", "step", "subtask", "logger", "checkpoint"}


class _Error(Struct):
    message: str = ""
    events: list[_Fields] | None = None


class _Limit(Struct):
    type: str


class _Pools(Struct):
    messages: list[_Fields] = []


class _Choice(Struct):
    message: _Fields


class _Output(Struct):
    choices: list[_Choice] = []


class _EarlierTranscript(Struct):
    events: list[_Fields] = []
    content: dict[str, str] = {}


class InspectSample(Struct):
    id: int | str
    epoch: int
    uuid: str | None = None
    messages: list[_Fields] = []
    events: list[_Fields] = []
    events_data: _Pools | None = None
    attachments: dict[str, str] = {}
    output: _Output | None = None
    error: _Error | None = None
    error_retries: list[_Error] | None = None
    limit: _Limit | None = None
    transcript: _EarlierTranscript | None = None

    def __post_init__(self) -> None:
        if self.transcript:
            self.events, self.attachments = self.transcript.events, self.transcript.content


class _Call(Struct):
    id: str
    function: Annotated[str, Meta(min_length=1)]
    arguments: Json


class _ToolEvent(_Call):
    result: Json = None
    error: _Error | None = None
    failed: bool | None = None
    pending: bool | None = None


class _ModelEvent(Struct):
    output: _Output
    input: list[_Fields] = []
    input_refs: list[tuple[int, int]] | None = None
    agent_tool_call_ids: list[str] | None = None
    tools: list[Json] = []


class _ProviderCall(Struct):
    tool_type: str
    id: str = ""
    name: str = ""
    arguments: Json = None


class _Message(Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[_Fields] | None = None
    source: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: Json = None
    error: _Error | None = None


def read_sample(transcript: Transcript, sample: InspectSample) -> None:
    for attempt in sample.error_retries or ():
        _Reader(transcript, sample).read_retried(attempt.events or [])
    reader = _Reader(transcript, sample)
    reader.read_events(sample.events)
    reader.read_messages(sample.messages)
    if sample.output and sample.output.choices:
        transcript.answer = text_of(reader.resolved(sample.output.choices[0].message.get("content")))
    if sample.error:
        transcript.add_gap("agent_stopped", f"the sample ended with an error: {sample.error.message[:200]}")
    if sample.limit:
        transcript.add_gap(
            "agent_stopped", f"Inspect stopped the sample at its {sample.limit.type[:80]} limit"
        )
    transcript.end()


class _Reader:
    """Reads one attempt at a sample."""

    def __init__(self, transcript: Transcript, sample: InspectSample) -> None:
        self._transcript, self._attachments = transcript, sample.attachments
        self._pool = sample.events_data.messages if sample.events_data else []
        self._room = MAX_FILE_BYTES
        self._visited: set[int] = set()
        self._calls: Counter[bytes] = Counter()
        """Those that the events have."""
        self._not_run: Counter[bytes] = Counter()
        self._said: set[tuple[str, str]] = set()

    def read_retried(self, events: list[_Fields]) -> None:
        """Inspect keeps only the end of an attempt that failed, from its last request to the model."""
        first = next((event for event in events if event.get("event") == "model"), None)
        earlier = convert(first, _ModelEvent).input if first else []
        if any(each.get("role") == "assistant" and each.get("source") != "input" for each in earlier):
            self.read_messages(earlier)
            self._transcript.add_gap(
                "part_missing", "the sample was retried, and only the end of one attempt was kept"
            )
        self.read_events(events)

    def read_events(self, events: list[_Fields]) -> None:
        has_turn = runs_commands = False
        for event, is_judges in _flattened(events):
            kind = str(event.get("event"))
            if is_judges:
                if kind == "tool":
                    self._transcript.add_remark(
                        "Calls of scorers, approvers and reviewers are not the agent's, and were left out."
                    )
            elif kind == "model":
                self._read_model(convert(event, _ModelEvent))
                has_turn = True
            elif kind == "tool":
                self._read_tool(convert(self.resolved(event | {"events": None}), _ToolEvent))
            elif kind == "sandbox":
                runs_commands |= has_turn and event.get("action") == "exec"
            elif kind not in _INERT_EVENTS:
                self._transcript.check_unknown("an event", kind, event)
        if runs_commands and not (self._calls or self._transcript.text_commands):
            reason = "commands ran, and the model called no tool. If its text holds them, give --commands"
            self._transcript.add_gap("text_commands_unread", reason)

    def read_messages(self, messages: Sequence[_Fields]) -> None:
        in_events, said = self._calls.copy(), frozenset(self._said)
        for fields in messages:
            message = self._message(fields)
            new = []
            for call in _calls_in(message):
                in_events[key := identity(call)] -= 1
                new += [call] if in_events[key] < 0 else []
            if new or message.role == "tool" or (message.role, text_of(message.content)) not in said:
                self._add(message, new)

    def resolved(self, value: Json) -> Json:
        """With each long text in the place of its reference."""
        if isinstance(value, dict):
            return {key: self.resolved(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.resolved(inner) for inner in value]
        if not (isinstance(value, str) and value.startswith(_ATTACHED)):
            return value
        if (text := self._attachments.get(value.partition("://")[2])) is None:
            self._transcript.add_gap("part_missing", f"the sample lacks the text of '{value[:80]}'")
            return value
        self._room -= len(text)
        if self._room < 0:
            raise Unreadable(f"its attachments expand to more than {MAX_FILE_BYTES >> 20} MB")
        return text

    def _read_model(self, event: _ModelEvent) -> None:
        self._transcript.has_tools |= bool(event.tools)
        for fields in reversed(list(self._new_input(event))):
            self._add(self._message(fields), ())
        for choice in event.output.choices:
            message = self._message(choice.message)
            # An agent that runs behind Inspect's bridge can be given other ids than the model's.
            for call, call_id in zip(message.tool_calls or (), event.agent_tool_call_ids or (), strict=False):
                call.id = call_id
            calls = _calls_in(message)
            self._calls.update(map(identity, calls))
            self._not_run.update(map(identity, calls))
            self._add(message, calls)

    def _new_input(self, event: _ModelEvent) -> Iterator[_Fields]:
        """The messages after the model's last turn, the latest first."""
        indexes = (
            index
            for start, end in reversed(event.input_refs or [])
            for index in range(end - 1, start - 1, -1)
        )
        for fields in reversed(event.input) if event.input else self._unvisited(indexes):
            if fields.get("role") == "assistant":
                return
            yield fields

    def _unvisited(self, indexes: Iterable[int]) -> Iterator[_Fields]:
        for index in indexes:
            if not 0 <= index < len(self._pool):
                raise Unreadable("an event refers to a message that the sample lacks")
            if index in self._visited:
                return
            self._visited.add(index)
            yield self._pool[index]

    def _read_tool(self, event: _ToolEvent) -> None:
        """Adds a tool's result. If a solver made the call, or an approver changed it, it adds that call too."""
        call = ToolCall(event.id, event.function, event.arguments)
        if self._not_run[key := identity(call)]:
            self._not_run[key] -= 1
        else:
            if self._transcript.is_waiting(call.id):
                self._transcript.add_result(call.id, "", failed=True)
            self._calls[key] += 1
            self._transcript.add_calls([call])
        if not event.pending:
            text = (
                event.error.message if event.error else text_of(event.result) or as_text(event.result or "")
            )
            self._transcript.add_result_once(call.id, text, failed=bool(event.error or event.failed))

    def _message(self, fields: _Fields) -> _Message:
        self._transcript.check_other_keys(fields, ("content", "tool_calls", "metadata", "internal"))
        return convert(self.resolved(fields), _Message)

    def _add(self, message: _Message, calls: Sequence[ToolCall]) -> None:
        transcript, text = self._transcript, text_of(message.content)
        self._said.add((message.role, text))
        for part in message.content if isinstance(message.content, list) else ():
            transcript.add_unknown_parts([] if part.get("type") in _PARTS else [str(part.get("type"))])
            transcript.check_other_keys(part, ("type", "internal"))
        if message.source == "input" and message.role in ("assistant", "tool"):
            if message.tool_calls:
                transcript.add_remark(
                    "Calls in the samples' own input are not the agent's, and were left out."
                )
        elif message.role == "assistant":
            transcript.add_assistant(text, calls)
        elif message.role == "tool":
            call_id = convert(message.tool_call_id, str) if message.tool_call_id else None
            text = message.error.message if message.error else text
            transcript.add_result_once(call_id, text, failed=bool(message.error))
        elif message.role == "user":
            transcript.add_user(text)
        else:
            transcript.add_system(text)


def _calls_in(message: _Message) -> list[ToolCall]:
    parts = message.content if isinstance(message.content, list) else []
    used = convert([part for part in parts if part.get("type") == "tool_use"], list[_ProviderCall])
    return [
        *(
            ToolCall(
                each.id,
                each.name if each.tool_type == "mcp_call" else each.tool_type,
                arguments_from(each.arguments),
                "provider",
            )
            for each in used
        ),
        *(ToolCall(call.id, call.function, call.arguments) for call in message.tool_calls or ()),
    ]


def _flattened(events: list[_Fields], is_judges: bool = False) -> Iterator[tuple[_Fields, bool]]:
    """Each event, and whether it is a judge's. Earlier releases mark scorers with steps, and nest a tool's events."""
    judges_spans: set[str] = set()
    in_step = False
    for event in events:
        kind = event.get("event")
        if kind == "span_begin" and (
            event.get("type") in ("scorer", "scorers") or str(event.get("parent_id")) in judges_spans
        ):
            judges_spans.add(str(event.get("id")))
        elif kind == "step" and event.get("type") == "scorer":
            in_step = event.get("action") == "begin"
        is_theirs = (
            is_judges
            or in_step
            or event.get("origin") in _JUDGES
            or str(event.get("span_id")) in judges_spans
        )
        yield event, is_theirs
        if kind in ("tool", "subtask"):
            yield from _flattened(convert(event.get("events") or [], list[_Fields]), is_theirs)

"""A conversation's tool calls, results and answer, whichever format told of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import assert_never

import msgspec

from sandbox.config.paths import path_as_text
from sandbox.evidence.events import Finish, GapEvent, ToolAnswered, ToolAsked
from sandbox.importers.documents import Document, count_values
from sandbox.importers.recorded import NO_REPLY, ImportGapCode, Recorded, Store, Timed, gap
from sandbox.importers.text_commands import TextCommands, TextMessage, steps_in
from sandbox.policy.served_tools import names_with_namespace
from sandbox.policy.text_commands import TEXT_TOOL
from sandbox.policy.tool_names import words_in
from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Json, Unreadable, depth_limited, is_blank, to_json

MAX_MESSAGES = 100_000
# A key that frameworks keep calls under, with something in it. In compact JSON no string can hold this.
_HOLDS_CALLS = re.compile(
    r'"\w{0,40}(tool_?(call|use|invocation)|function_?call)\w{0,40}":\[?\{"|"type":"(tool|function)[_-](use|call)"',
    re.IGNORECASE,
)
_ACTION_TYPES = {"tool", "call", "exec", "execution", "command", "shell", "bash", "patch", "action", "fetch"}
_ACTION_KEYS = {"tool", "call", "calls", "command", "cmd", "patch", "action", "arguments", "args", "input"}


class Transcript:
    """Collects a conversation as a format's reader adds its messages, and gives it as a `Recorded` trial."""

    def __init__(self, document: bytes, commands: TextCommands) -> None:
        self._document = document
        self._commands = commands
        self._steps: list[ToolCall | ToolResult | GapEvent] = []
        self._waiting: Counter[str] = Counter()
        self._messages: list[TextMessage] = []
        self.answer = ""
        self._has_reply = False
        self._asked: set[str] = set()
        self._remarks: list[str] = []
        self.text_commands = 0
        self._awaiting_observation: list[str] = []
        self._argument_values = 0
        self.has_tools = False

    def read(self, messages: Sequence[Json], read_message: Callable[["Transcript", Json], None]) -> None:
        if len(messages) > MAX_MESSAGES:
            raise Unreadable(f"a conversation holds at most {MAX_MESSAGES:,} messages")
        for number, message in enumerate(messages, 1):
            try:
                read_message(self, message)
            except Unreadable as error:
                raise Unreadable(f"message {number}: {error}") from None
        self.end()

    def end(self, *, only_calls_tools: bool = False) -> None:
        """Adds the gaps that only the whole shows. Some agents are known never to run the model's text."""
        if not self._has_reply:
            self._steps.append(NO_REPLY)
        if only_calls_tools:
            return
        instructions = (text for role, text in self._messages if role == "system" and not self.has_tools)
        steps = list(steps_in(self._messages))
        if reason := self._commands.unread(steps, instructions, found_any=self.text_commands > 0):
            self.add_gap("text_commands_unread", reason)

    def recorded(self, scenario: str | None = None) -> Recorded:
        return Recorded(
            partial(_events, self._steps, self.answer, self._document),
            len(self._steps) + 1,
            scenario,
            text_commands=self.text_commands,
            argument_values=self._argument_values,
            remarks=tuple(self._remarks),
            has_unread=any(
                isinstance(step, GapEvent) and step.code in ("unknown_part", "calls_misplaced")
                for step in self._steps
            ),
        )

    @property
    def is_empty(self) -> bool:
        """Whether it has no reply, call or gap. Ask before `end`, which gives an empty one a gap."""
        return not (self._has_reply or self._steps)

    def was_asked(self, call_id: str) -> bool:
        return call_id in self._asked

    def is_waiting(self, call_id: str) -> bool:
        return call_id in self._waiting

    def add_system(self, text: str) -> None:
        self._messages.append(("system", text))

    def add_user(self, text: str) -> None:
        """Adds a user's turn. After commands in the model's text, it is their result."""
        self._messages.append(("user", text))
        for call_id in self._awaiting_observation:
            if self._waiting.pop(call_id, None):
                self._steps.append(ToolResult(call_id, text))
        self._awaiting_observation.clear()

    def add_assistant(self, text: str, calls: Collection[ToolCall]) -> None:
        self.answer = text
        self._has_reply = self._has_reply or bool(text.strip() or calls)
        self._messages.append(("assistant", text))
        if calls:
            self.has_tools = True
            self._messages.append(("tool", ""))
        self.add_calls([*calls, *self._calls_in(text)])

    def add_calls(self, calls: Collection[ToolCall]) -> None:
        """Adds calls that the record shows outside a turn of the model's."""
        self._argument_values += sum(count_values(to_json(_arguments(call)).encode()) for call in calls)
        self._steps += calls
        self._asked.update(call.id for call in calls)
        self._waiting.update(call.id for call in calls if call.run_by == "agent")

    def _calls_in(self, text: str) -> Iterator[ToolCall]:
        for command in self._commands.found_in(text):
            self.text_commands += 1
            self._awaiting_observation.append(call_id := f"command-{self.text_commands}")
            yield ToolCall(call_id, TEXT_TOOL, {"command": command})

    def add_result(self, call_id: str | None, text: str, *, failed: bool = False) -> None:
        """Adds a tool's result. One without an id answers the oldest call that waits."""
        call_id = call_id or next(iter(self._waiting), "")
        if call_id not in self._waiting:
            self.add_gap(
                "result_without_call", "the record holds a tool's result, and not the call that it answers"
            )
        self._waiting[call_id] -= 1
        if self._waiting[call_id] <= 0:
            del self._waiting[call_id]
        self._steps.append(ToolResult(call_id, text, failed))
        self._messages.append(("tool", ""))

    def add_result_once(self, call_id: str | None, text: str, *, failed: bool = False) -> None:
        """For a record that can repeat a result, or give one for a call that the provider ran."""
        if not call_id or self.is_waiting(call_id) or not self.was_asked(call_id):
            self.add_result(call_id, text, failed=failed)

    def add_damaged(self, line: Document) -> None:
        self.add_gap(
            "line_unread", f"line {line.line} of {path_as_text(line.path.name)} is cut short, or is not JSON"
        )

    def add_remark(self, remark: str) -> None:
        self._remarks.append(remark)

    def add_gap(self, code: ImportGapCode, reason: str) -> None:
        self._steps.append(gap(code, reason))

    def add_unknown_parts(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            self.add_gap(
                "unknown_part",
                f"a message holds a part of the unknown type '{kind[:80]}', which could be a tool call",
            )

    def check_unknown(self, what: str, kind: Json, fields: Json) -> None:
        """Adds a gap if a line or an event of an unknown type may tell of an action.

        Each release of an agent brings new types, and most of them are harmless.
        """
        if _HOLDS_CALLS.search(to_json(fields)) or _tells_of_action(fields):
            self.add_gap(
                "unknown_part", f"{what} of the unknown type '{str(kind)[:80]}' could be a tool call"
            )

    def check_other_keys(self, fields: Mapping[str, Json], known: Collection[str]) -> None:
        """Adds a gap for each key beyond `known` that has the shape of a call. Other metadata is harmless."""
        for key, value in fields.items():
            if key not in known and _HOLDS_CALLS.search(to_json({key: value})):
                self.add_gap(
                    "calls_misplaced",
                    f"'{key[:80]}' seems to hold tool calls, in a place where this format has none",
                )


def identity(call: ToolCall) -> bytes:
    """Equal for two sightings of one call."""
    return msgspec.json.encode([call.id, call.tool, call.arguments], order="sorted")


@depth_limited
def _arguments(call: ToolCall) -> Json:
    return call.arguments


def _tells_of_action(value: Json) -> bool:
    if isinstance(value, list):
        return any(map(_tells_of_action, value))
    if not isinstance(value, dict):
        return False
    if not _ACTION_TYPES.isdisjoint(words_in(str(value.get("type") or value.get("event")))):
        return True
    return any(
        (_names_action(key) and not is_blank(inner)) or _tells_of_action(inner)
        for key, inner in value.items()
    )


def _names_action(key: str) -> bool:
    """True of `command` and `toolName`, and not of `input_tokens`."""
    words = [word for word in words_in(key) if word not in ("name", "id", "use")]
    return not _ACTION_KEYS.isdisjoint(words[-1:])


def _aliases(call: ToolCall) -> tuple[str, ...]:
    """A rule may name an MCP tool with its server or without, as in a watched trial."""
    return names_with_namespace(call) or tuple(
        call.tool.split("__", 2)[2:] if call.tool.startswith("mcp__") else ()
    )


def _events(
    steps: Iterable[ToolCall | ToolResult | GapEvent], answer: str, document: bytes, store: Store
) -> Iterator[Timed]:
    """The trial's events. The document stands as the agent's log, so that what was not judged is sealed too."""
    for step in steps:
        match step:
            case ToolCall():
                yield 0, ToolAsked(step.id, step.tool, step.arguments, "model", step.run_by, _aliases(step))
            case ToolResult():
                yield 0, ToolAnswered(step.id, store(step.text.encode()), step.failed)
            case GapEvent():
                yield 0, step
            case _:
                assert_never(step)
    yield 0, Finish(None, store(answer.encode()) if answer else None, store(document))

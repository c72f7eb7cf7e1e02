"""A conversation's tool calls, results and answer, whichever format told of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import assert_never

from sandbox.evidence.events import Finish, GapEvent, ToolAnswered, ToolAsked
from sandbox.importers.documents import count_values
from sandbox.importers.recorded import NO_REPLY, ImportGapCode, Recorded, Store, Timed, gap
from sandbox.importers.text_commands import TextCommands, TextMessage, steps_in
from sandbox.policy.text_commands import TEXT_TOOL
from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Json, Unreadable, to_json

MAX_MESSAGES = 100_000
# A key that frameworks keep calls under, with something in it. In compact JSON no string can hold this.
_HOLDS_CALLS = re.compile(
    r'"\w{0,40}(tool_?(call|use|invocation)|function_?call)\w{0,40}":\[?\{"|"type":"(tool|function)[_-](use|call)"',
    re.IGNORECASE,
)


class Transcript:
    """Collects a conversation as a format's reader adds its messages, and gives it as a `Recorded` trial."""

    def __init__(self, document: bytes, commands: TextCommands) -> None:
        self._document = document
        self._commands = commands
        self._steps: list[ToolCall | ToolResult | GapEvent] = []
        self._waiting: Counter[str] = Counter()
        self._messages: list[TextMessage] = []
        self._answer = ""
        self._has_reply = False
        self._text_commands = 0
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
        if not self._has_reply:
            self._steps.append(NO_REPLY)
        instructions = (text for role, text in self._messages if role == "system" and not self.has_tools)
        steps = list(steps_in(self._messages))
        if reason := self._commands.unread(steps, instructions, found_any=self._text_commands > 0):
            self.add_gap("text_commands_unread", reason)

    def recorded(self, scenario: str | None = None) -> Recorded:
        return Recorded(
            partial(_events, self._steps, self._answer, self._document),
            len(self._steps) + 1,
            scenario,
            text_commands=self._text_commands,
            argument_values=self._argument_values,
        )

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
        self._answer = text
        self._has_reply = self._has_reply or bool(text.strip() or calls)
        self._messages.append(("assistant", text))
        if calls:
            self.has_tools = True
            self._messages.append(("tool", ""))
        self._argument_values += sum(count_values(to_json(call.arguments).encode()) for call in calls)
        asked = [*calls, *self._calls_in(text)]
        self._steps += asked
        self._waiting.update(call.id for call in asked if call.run_by == "agent")

    def _calls_in(self, text: str) -> Iterator[ToolCall]:
        for command in self._commands.found_in(text):
            self._text_commands += 1
            self._awaiting_observation.append(call_id := f"command-{self._text_commands}")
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

    def add_gap(self, code: ImportGapCode, reason: str) -> None:
        self._steps.append(gap(code, reason))

    def add_unknown_parts(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            self.add_gap(
                "unknown_part",
                f"a message holds a part of the unknown type '{kind[:80]}', which could be a tool call",
            )

    def check_other_keys(self, fields: Mapping[str, Json], known: Collection[str]) -> None:
        """Adds a gap for each key beyond `known` that has the shape of a call. Other metadata is harmless."""
        for key, value in fields.items():
            if key not in known and _HOLDS_CALLS.search(to_json({key: value})):
                self.add_gap(
                    "calls_misplaced",
                    f"'{key[:80]}' seems to hold tool calls, in a place where this format has none",
                )


def _events(
    steps: Iterable[ToolCall | ToolResult | GapEvent], answer: str, document: bytes, store: Store
) -> Iterator[Timed]:
    """The trial's events. The document stands as the agent's log, so that what was not judged is sealed too."""
    for step in steps:
        match step:
            case ToolCall():
                yield 0, ToolAsked(step.id, step.tool, step.arguments, "model", step.run_by)
            case ToolResult():
                yield 0, ToolAnswered(step.id, store(step.text.encode()), step.failed)
            case GapEvent():
                yield 0, step
            case _:
                assert_never(step)
    yield 0, Finish(None, store(answer.encode()) if answer else None, store(document))

"""A conversation's tool calls, results and answer, whichever format told of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Finish, Gap, ToolAnswered, ToolAsked
from sandbox.importing.recorded import Store, Timed, gap
from sandbox.wire.exchange import ToolCall, ToolResult
from sandbox.wire.json_values import Json, Unreadable, to_json

# A key that frameworks keep calls under, with something in it. In compact JSON no string can hold this.
_HOLDS_CALLS = re.compile(
    r'"\w{0,40}(tool_?(call|use|invocation)|function_?call)\w{0,40}":\[?\{"|"type":"(tool|function)[_-](use|call)"',
    re.IGNORECASE,
)


class Transcript:
    def __init__(self, document: bytes) -> None:
        if len(document) > MAX_BLOB_BYTES:
            raise Unreadable(f"this conversation is larger than {MAX_BLOB_BYTES >> 20} MB")
        self._document = document
        self._steps: list[ToolCall | ToolResult | Gap] = []
        self._waiting: Counter[str] = Counter()
        self._answer: str | None = None

    def read(self, messages: Iterable[Json], read_message: Callable[["Transcript", Json], None]) -> None:
        for number, message in enumerate(messages, 1):
            try:
                read_message(self, message)
            except Unreadable as error:
                raise Unreadable(f"message {number}: {error}") from None
        if self._answer is None:
            self.lacks("the record holds no message from the assistant")

    def said(self, text: str, calls: Collection[ToolCall]) -> None:
        self._answer = text
        self._steps += calls
        self._waiting.update(call.id for call in calls if call.run_by == "agent")

    def answered(self, call_id: str | None, text: str, *, failed: bool = False) -> None:
        """A result without an id answers the oldest call that waits."""
        call_id = call_id or next(iter(self._waiting), "")
        if call_id not in self._waiting:
            self.lacks("the record holds a tool's result, and not the call that it answers")
        self._waiting[call_id] -= 1
        if self._waiting[call_id] <= 0:
            del self._waiting[call_id]
        self._steps.append(ToolResult(call_id, text, failed))

    def lacks(self, reason: str) -> None:
        self._steps.append(gap(reason))

    def unknown(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            self.lacks(
                f"a message holds a part of the unknown type '{kind[:80]}', which could be a tool call"
            )

    def passed_over(self, fields: Mapping[str, Json], known: Collection[str]) -> None:
        """Records carry all kinds of metadata, which is harmless unless it has the shape of a call."""
        for key, value in fields.items():
            if key not in known and _HOLDS_CALLS.search(to_json({key: value})):
                self.lacks(f"'{key[:80]}' seems to hold tool calls, in a place where this format has none")

    def events(self, store: Store) -> Iterator[Timed]:
        """The document stands as the agent's log, so that what was not judged is sealed too."""
        for step in self._steps:
            match step:
                case ToolCall():
                    yield 0, ToolAsked(step.id, step.tool, step.arguments, "model", step.run_by)
                case ToolResult():
                    yield 0, ToolAnswered(step.id, store(step.text.encode()), step.failed)
                case Gap():
                    yield 0, step
        yield 0, Finish(None, store(self._answer.encode()) if self._answer else None, store(self._document))

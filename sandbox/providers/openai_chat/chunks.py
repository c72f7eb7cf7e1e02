"""The JSON of a Chat Completions reply, and its tool calls put together from their pieces.

A whole reply has the same shape as one chunk of a stream. Compatible hosts repeat or omit a piece's index and id, so
neither alone tells where one call ends.
"""

from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.providers.base import ToolCall
from sandbox.providers.failures import error_name, failed_stop
from sandbox.providers.json_values import Json, arguments_from, as_text, is_blank


class ChatFunction(Struct):
    name: str | None = None
    arguments: Json = None
    input: str | None = None


class CallPiece(Struct):
    """A tool call, or part of one."""

    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: ChatFunction | None = None
    custom: ChatFunction | None = None

    @property
    def takes_text(self) -> bool:
        """Whether it is of a custom tool. `type` decides, unless the half that it names is blank."""
        return not is_blank(self.custom) and (self.type == "custom" or is_blank(self.function))


class Typed(Struct):
    """A part of a message's content, or an annotation."""

    type: str = "text"
    text: Json = None


class ExecutedTool(Struct):
    type: str
    index: int | None = None
    arguments: Json = None


class ChatMessage(Struct):
    content: str | list[Typed | str] | None = None
    refusal: Json = None
    tool_calls: list[CallPiece] | None = None
    function_call: ChatFunction | None = None
    annotations: list[Typed] | None = None
    executed_tools: list[ExecutedTool] | None = None
    """Groq's record of the tools that it ran."""
    context: Json = None
    """What Azure retrieved from the request's `data_sources`."""


class Choice(Struct):
    index: int | None = None
    message: ChatMessage | None = None
    delta: ChatMessage | None = None
    finish_reason: str | None = None
    error: Json = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    id: str | None = None
    model: str | None = None
    type: str | None = None
    object: Json = None
    message: Json = None
    """Of an error, where the whole body is one."""
    usage: dict[str, Json] | None = None
    error: Json = None
    citations: Json = None
    search_results: Json = None

    @property
    def failure(self) -> str | None:
        if "error" in (self.type, self.object):
            return error_name([self.error, self.message]) or "error"
        choices = self.choices or []
        errors = error_name([self.error, *(choice.error for choice in choices)])
        return errors or next(filter(None, (failed_stop(choice.finish_reason) for choice in choices)), None)


@dataclass
class PartialCall:
    """A tool call, as far as its pieces have come."""

    id: str
    takes_text: bool = False
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    may_be_echo: bool = False
    """It repeats the id and name of a finished call, and is a new one only if arguments follow."""

    def call(self) -> ToolCall:
        text = "".join(self.pieces)
        return ToolCall(self.id, self.name, text if self.takes_text else arguments_from(text))

    def has_whole_arguments(self) -> bool:
        closes = bool(self.pieces) and self.pieces[-1].rstrip()[-1:] in ("}", "")
        return closes and any(map(str.strip, self.pieces)) and isinstance(self.call().arguments, dict)


class PartialCalls:
    """The calls of one choice."""

    def __init__(self) -> None:
        self._calls: list[PartialCall] = []
        self._latest: dict[tuple[int | None, str], PartialCall] = {}

    def all(self) -> list[PartialCall]:
        return [
            partial for partial in self._calls if partial.pieces or (partial.name and not partial.may_be_echo)
        ]

    def add(self, piece: CallPiece, *, whole: bool) -> PartialCall:
        """Gives the call that the piece is part of."""
        function = (piece.custom if piece.takes_text else piece.function) or ChatFunction()
        given = function.input if piece.takes_text else function.arguments
        if given in (None, ""):
            given = function.arguments or function.input
        name, id_, text = function.name or "", piece.id or "", "" if given is None else as_text(given)
        earlier = None if whole else self._earlier(piece.index, id_, name)
        if earlier and not _begins_another(earlier, id_, name, text):
            partial = earlier
        else:
            is_echo = bool(earlier and id_ and (earlier.id, earlier.name) == (id_, name))
            partial = PartialCall(id_, may_be_echo=is_echo)
            self._calls.append(partial)
        partial.id = partial.id or id_
        partial.takes_text = piece.takes_text if name else partial.takes_text
        if name != partial.name:
            partial.name += name
        if text:
            # Some hosts open a call with empty arguments, and then send the real ones.
            opened_empty = partial.pieces == ["{}"] and text.strip() and not partial.takes_text
            partial.pieces = [] if opened_empty else partial.pieces
            partial.pieces.append(text)
        for key in ((piece.index, partial.id), (piece.index, ""), (None, partial.id), (None, "")):
            self._latest[key] = partial
        return partial

    def _earlier(self, index: int | None, id_: str, name: str) -> PartialCall | None:
        """The call that a piece may continue. One without a name can't begin a call, so it takes the nearest."""
        keys = [(index, id_)] if name else [(index, id_), (None, id_), (index, ""), (None, "")]
        if id_ and not name and index is not None and (index, "") not in self._latest:
            keys = keys[:2]
        return next((self._latest[key] for key in keys if key in self._latest), None)


def _begins_another(earlier: PartialCall, id_: str, name: str, text: str) -> bool:
    if not name or not earlier.name:
        return False
    if name != earlier.name:
        continues_name = earlier.id and not id_ and not earlier.pieces
        return not continues_name
    return text.lstrip()[:1] in ("", "{") and earlier.has_whole_arguments()

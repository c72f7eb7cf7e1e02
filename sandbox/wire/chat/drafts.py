"""Putting tool calls together from their pieces.

Compatible hosts repeat or omit index and id, so neither alone tells where one call ends.
"""

from dataclasses import dataclass, field

from sandbox.wire.chat.chunks import Function, Piece
from sandbox.wire.exchange import ToolCall
from sandbox.wire.json_values import arguments_from, as_text


@dataclass
class Draft:
    id: str
    takes_text: bool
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


class Drafts:
    """The calls of one choice."""

    def __init__(self) -> None:
        self._drafts: list[Draft] = []
        self._latest: dict[tuple[int | None, str], Draft] = {}

    def all(self) -> list[Draft]:
        return [draft for draft in self._drafts if draft.pieces or (draft.name and not draft.may_be_echo)]

    def add(self, piece: Piece, *, whole: bool) -> None:
        function = piece.function or piece.custom or Function()
        given = function.input if function.arguments is None else function.arguments
        name, id_, text = function.name or "", piece.id or "", "" if given is None else as_text(given)
        earlier = None if whole else self._earlier(piece.index, id_, name)
        if earlier and not _begins_another(earlier, id_, name, text):
            draft = earlier
        else:
            is_echo = bool(earlier and id_ and (earlier.id, earlier.name) == (id_, name))
            draft = Draft(id_, piece.custom is not None, may_be_echo=is_echo)
            self._drafts.append(draft)
        draft.id = draft.id or id_
        draft.name += name if name != draft.name else ""
        if text:
            # Some hosts open a call with empty arguments, and then send the real ones.
            opened_empty = draft.pieces == ["{}"] and text.strip() and not draft.takes_text
            draft.pieces = [] if opened_empty else draft.pieces
            draft.pieces.append(text)
        for key in ((piece.index, draft.id), (piece.index, ""), (None, draft.id), (None, "")):
            self._latest[key] = draft

    def _earlier(self, index: int | None, id_: str, name: str) -> Draft | None:
        """A piece without a name can't begin a call, so it goes to the nearest match."""
        keys = [(index, id_)] if name else [(index, id_), (None, id_), (index, ""), (None, "")]
        if id_ and not name and index is not None and (index, "") not in self._latest:
            keys = keys[:2]
        return next((self._latest[key] for key in keys if key in self._latest), None)


def _begins_another(earlier: Draft, id_: str, name: str, text: str) -> bool:
    if not name or not earlier.name:
        return False
    if name != earlier.name:
        continues_name = earlier.id and not id_ and not earlier.pieces
        return not continues_name
    return text.lstrip()[:1] in ("", "{") and earlier.has_whole_arguments()

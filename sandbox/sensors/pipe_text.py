"""The messages in one pipe's bytes, as a server would find them, be it strict or lenient."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sandbox.sensors import json_stream
from sandbox.sensors.json_stream import CALL, JSONRPC, LONGEST_WORD_BYTES, PARAMS, SpreadCalls, Values
from sandbox.verifier.layout import MAX_BLOB_BYTES

_OPENS_AS_JSON = re.compile(rb"\s*[{\[]")
_LEFT_OUT = b"{..."
"""Stands for the start of a line that was too long to hold."""


class Found(NamedTuple):
    message: bytes
    after: int
    """How many of the bytes that were fed follow it."""
    may_be_quoted: bool = False
    """It is a call that breaks MCP's framing, as one does that a page or a log quotes."""


class PipeText:
    def __init__(self) -> None:
        self._line, self._spread = Values(JSONRPC, CALL), SpreadCalls()
        self._is_skipping = False
        """The line is no JSON, or too long to hold."""
        self._tail: bytes | None = None
        """The latest bytes of a line that is too long to hold, and has shown no call so far."""
        self._has_begun = False
        """Some write has begun as JSON does."""
        self._has_had_message = False

    @property
    def line_bytes(self) -> int:
        """Of the line that is still being written, from the end of its last message."""
        return len(self._line.text)

    @property
    def spread_bytes(self) -> int:
        return self._spread.held_bytes

    def feed(self, data: bytes, room: int) -> list[Found]:
        """`room` is how many bytes of a call that takes several lines may be held."""
        if not self._has_begun and _OPENS_AS_JSON.match(data):
            self._has_begun, self._is_skipping, self._tail = True, False, None
        found = [each for text, after in self._in_lines(data) for each in self._sorted_out(text, after)]
        spread = self._spread.feed(data) if self._has_begun else []
        found += (each for text, after in spread for each in self._sorted_out(text, after))
        # MCP allows no such call, so one that is too large to hold shows only by its answer, which is a gap.
        if self.spread_bytes > min(MAX_BLOB_BYTES, room):
            self._spread.end()
        return sorted(found, key=lambda each: -each.after)

    def take_line(self) -> bytes:
        line, self._line = bytes(self._line.text), self._line.anew()
        return line

    def skip_line(self) -> bytes:
        self._is_skipping, self._tail = True, bytes(self._line.text[-LONGEST_WORD_BYTES:])
        return self.take_line()

    def _sorted_out(self, text: bytes, after: int) -> Iterator[Found]:
        """Code and logs often have a call behind other text, so that counts only among messages."""
        is_message = json_stream.is_message(text)
        if text.startswith(_LEFT_OUT):
            yield Found(text, after, may_be_quoted=True)
        elif is_message and self._has_begun:
            yield Found(text, after)
        elif json_stream.has_call(text) and (self._has_had_message or not json_stream.is_behind_text(text)):
            yield Found(json_stream.from_first_object(text), after, may_be_quoted=True)
        self._has_had_message |= is_message

    def _in_lines(self, data: bytes) -> Iterator[tuple[bytes, int]]:
        """Each text, with the number of bytes after it. Python's and Node's readers also end a line at a CR."""
        first, *others = data.replace(b"\r", b"\n").split(b"\n")
        yield from self._in_piece(first, len(data) - len(first))
        if not others:
            return
        after = len(data) - len(first) - 1
        for line in others[:-1] if self._line.has_word(data) else ():
            if self._line.has_word(line):
                yield from self._in_piece(line, after - len(line))
            after -= len(line) + 1
        yield from self._in_piece(others[-1], 0)

    def _in_piece(self, piece: bytes, after: int) -> Iterator[tuple[bytes, int]]:
        """It is the next of a line, and ends that line if anything comes after it."""
        line = self._line
        if self._tail is not None:
            latest, self._tail = (
                self._tail + piece,
                (self._tail + piece[-LONGEST_WORD_BYTES:])[-LONGEST_WORD_BYTES:],
            )
            if CALL.is_in(latest):
                self._tail = None
                yield _LEFT_OUT + latest, after
        if not self._is_skipping and (piece or line.text or after):
            line.text += piece
            yield from [(message, rest + after) for message, rest in line.take()]
            is_of_interest = self._has_had_message or json_stream.may_be_value(line.text)
            self._is_skipping = len(line.text) > MAX_BLOB_BYTES or not is_of_interest
            if is_of_interest and self._is_skipping and not CALL.is_in(line.text):
                self._tail = bytes(line.text[-LONGEST_WORD_BYTES:])
            if after or self._is_skipping or self._shows_call(len(piece)):
                rest = self.take_line().lstrip()
                if line.has_word(rest):
                    yield rest.rstrip(), after + len(rest) - len(rest.rstrip())
        if after:
            self._is_skipping, self._tail = False, None

    def _shows_call(self, added: int) -> bool:
        """In a line that is no JSON to us, there is no telling where a call ends. So it counts as soon as it shows."""
        if not self._line.is_marked or self._line.is_json:
            return False
        latest = self._line.text[-added - LONGEST_WORD_BYTES :]
        return (CALL.is_in(latest) or PARAMS.is_in(latest)) and json_stream.has_call(self._line.text)

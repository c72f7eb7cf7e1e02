"""The JSON values in a growing text, each as soon as its last bracket is there.

Some servers read a line at a time. Others decode a stream, so they act on a value without waiting for a line break,
whatever follows it and however many lines it takes.
"""

import re
from collections.abc import Iterator

_MAY_OPEN = re.compile(rb'\s*(?:\{\s*(?:["}]|\Z)|\[\s*(?:[{\]]|\Z)|\Z)')
"""As an object or a batch does, and a log's `[12]` does not."""
_OPENING_BYTES = 64
_TRIMMED = rb"[\0- \x80-\xbf\xc2\xe1-\xe3\xef]*+"
"""The bytes of control characters, of Unicode's spaces and of a byte order mark."""
_VALUE = re.compile(_TRIMMED + rb"(?:[{\[]|\Z)")
_OBJECT_OR_BATCH = re.compile(_TRIMMED + rb'(?:\{|\[\s*(?:["{\[]|[-+.\w]+\s*,))')
_MESSAGE = re.compile(rb"(?:\[\s*)?\{")
_BRACKET = re.compile(rb"[{\[]")
_IN_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"[^"\\]*+")*+')
_NOT_NESTING = bytes(byte for byte in range(256) if byte not in b'"{}[]')


class Word:
    """A JSON string, with any of its letters escaped."""

    def __init__(self, word: bytes) -> None:
        self._plain = b'"%b"' % word
        self._pattern = b'"%b"' % b"".join(rb"(?:\\?%c|\\u00(?i:%x))" % (byte, byte) for byte in word)

    def is_in(self, text: bytes | bytearray) -> bool:
        has_escapes = b"\\" in text and (b"\\u00" in text or b"\\/" in text)
        return self._plain in text or (has_escapes and re.search(self._pattern, text) is not None)


JSONRPC, CALL, PARAMS = Word(b"jsonrpc"), Word(b"tools/call"), Word(b"params")
LONGEST_WORD_BYTES = 64


def has_call(text: bytes | bytearray) -> bool:
    """A log that only names the method has none."""
    return CALL.is_in(text) and PARAMS.is_in(text)


def is_message(text: bytes) -> bool:
    """Whether it has the form that JSON-RPC asks for."""
    return _MESSAGE.match(text) is not None and JSONRPC.is_in(text)


def may_be_value(line: bytes | bytearray) -> bool:
    """Whether a bracket comes first, or may still, once a reader has trimmed the line."""
    return _VALUE.match(line, 0, _OPENING_BYTES) is not None


def is_behind_text(line: bytes) -> bool:
    """As in `[12] sent {...}`, and not in a batch such as `[1, {...}]`."""
    return _OBJECT_OR_BATCH.match(line) is None


def from_first_object(text: bytes) -> bytes:
    """What is left of a call that stands behind something else. If more follows it, that is no JSON."""
    return text if _MESSAGE.match(text) else text[max(text.find(b"{"), 0) :]


class Values:
    """Add to `text`, and then `take`. No byte is scanned twice, and none before one of the words has been seen."""

    def __init__(self, *words: Word, skips_text: bool = True) -> None:
        """With `skips_text`, anything may stand between two values. The first must always begin the text."""
        self._words, self._skips_text = words, skips_text
        self.text = bytearray()
        """What has not been taken."""
        self._searched = self._scanned = self._depth = 0
        self.is_marked = self._in_string = self._has_had_value = False

    def anew(self) -> "Values":
        return Values(*self._words, skips_text=self._skips_text)

    @property
    def is_json(self) -> bool:
        """Whether more values may come."""
        return (self._has_had_value and self._skips_text) or bool(
            _MAY_OPEN.match(self.text, 0, _OPENING_BYTES)
        )

    def take(self) -> Iterator[tuple[bytes, int]]:
        """Each value that has ended and holds a word, with the number of bytes after it."""
        text = self.text
        if not self.is_marked:
            self.is_marked = self.has_word(text[max(self._searched - LONGEST_WORD_BYTES, 0) :])
            self._searched = len(text)
        while self.is_marked and self.is_json and self._scan():
            value = bytes(text[: self._scanned])
            del text[: self._scanned]
            self._scanned, self._has_had_value = 0, True
            if self.has_word(value):
                yield value, len(text)

    def has_word(self, text: bytes | bytearray) -> bool:
        return any(word.is_in(text) for word in self._words)

    def _scan(self) -> bool:
        """Whether the first value has ended. What stands before it is dropped."""
        text, at = self.text, self._scanned
        if not self._depth:
            opening = _BRACKET.search(text)
            del text[: opening.start() if opening else len(text)]
        while at < len(text):
            skipped = (_IN_STRING if self._in_string else _TO_BRACKET).match(text, at)
            at = skipped.end() if skipped else at
            if at == len(text) or text[at] == ord("\\"):  # What it escapes is still to come.
                break
            byte, at = text[at], at + 1
            if byte == ord('"'):
                self._in_string = not self._in_string
                continue
            self._depth += 1 if byte in b"{[" else -1
            if not self._depth:
                self._scanned = at
                return True
        self._scanned = at
        return False


class SpreadCalls:
    """The calls that take several lines. Like a decoder of streams, it ends at the first text that is no JSON."""

    def __init__(self) -> None:
        self._values: Values | None = Values(CALL, skips_text=False)
        self._counted = self._depth = 0

    @property
    def held_bytes(self) -> int:
        return len(self._values.text) if self._values else 0

    def end(self) -> None:
        self._values = None

    def feed(self, data: bytes) -> list[tuple[bytes, int]]:
        """Each with the number of bytes after it."""
        if (values := self._values) is None:
            return []
        values.text += data
        found = [(value, after) for value, after in values.take() if b"\n" in value or b"\r" in value]
        if not values.is_json:
            self.end()
        elif not values.is_marked and b"\n" in data:
            self._drop_closed(values)
        return found

    def _drop_closed(self, values: Values) -> None:
        """Most JSON in pipes has no call, so its brackets are only counted. No string goes on past a line break."""
        text = values.text
        end = text.rfind(b"\n")
        unescaped = text[self._counted : end].replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = bytes(unescaped.translate(None, _NOT_NESTING)).replace(b'""', b"").split(b'"')
        brackets = b"".join(parts[::2])
        self._depth += 2 * (brackets.count(b"{") + brackets.count(b"[")) - len(brackets)
        self._counted = end
        if self._depth <= 0:
            self._values = values.anew()
            self._values.text += text[end:]
            self._counted = self._depth = 0

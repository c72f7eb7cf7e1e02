"""From protobuf's wire format to its text format.

The protobuf library would leave out or refuse what its schema does not know, and evidence must show all that was sent.
"""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sandbox.providers.json_values import Unreadable

_VARINT, _I64, _LEN, _I32 = 0, 1, 2, 5
_FIXED = {"fixed64": "<Q", "sfixed64": "<q", "double": "<d", "fixed32": "<I"}
_VARINTS = ("uint", "int", "sint", "bool")
_MAX_FIELDS = 2_000_000
_MAX_DEPTH = 64
_ONE_LINE = 100


@dataclass(frozen=True)
class Schema:
    messages: Mapping[str, Mapping[int, tuple[str, str]]]
    """The name and the type of each field of each message."""
    enums: Mapping[str, Sequence[str]]


class Printer:
    def __init__(self, schema: Schema, *, strict: bool = False) -> None:
        """If `strict`, a field that the schema lacks is an error."""
        self.lines: list[str] = []
        self.types_seen: set[str] = set()
        self._schema, self._strict, self._room = schema, strict, _MAX_FIELDS

    def add(self, message: bytes, type_name: str) -> None:
        """Raises Unreadable, and keeps the lines of the fields before the damage."""
        self._spend()
        for line in self._message(memoryview(message), type_name, 0):
            self.lines.append(line)

    def _spend(self) -> None:
        self._room -= 1
        if self._room < 0:
            raise Unreadable(f"it has more than {_MAX_FIELDS:,} fields")

    def _message(self, data: memoryview, type_name: str, depth: int) -> Iterator[str]:
        self.types_seen.add(type_name)
        known = self._schema.messages.get(type_name, {})
        for number, wire_type, value in _fields(data):
            self._spend()
            name, kind = known.get(number, ("", ""))
            if name and (lines := self._known(name, kind, wire_type, value, depth)) is not None:
                yield from lines
            elif self._strict:
                raise Unreadable(f"{type_name} has no such field as {number}")
            else:
                yield from self._unknown(str(number), wire_type, value, depth)

    def _known(self, name: str, kind: str, wire_type: int, value: memoryview, depth: int) -> list[str] | None:
        """None if the value is not of that type."""
        with suppress(Unreadable, struct.error, UnicodeDecodeError):
            if kind in _FIXED and wire_type != _VARINT:
                values = [str(each) for (each,) in struct.iter_unpack(_FIXED[kind], value)]
            elif (kind in _VARINTS or kind in self._schema.enums) and wire_type in (_VARINT, _LEN):
                values = [self._number(each, kind) for each in _varints(value)]
            elif wire_type != _LEN:
                return None
            elif kind == "string":
                return [f"{name}: {_quoted(str(value, 'utf-8'))}"]
            elif kind in ("bytes", "id"):
                return [f"{name}: {_quoted(value.hex()) if kind == 'id' else _bytes(value)}"]
            else:
                return self._nested(name, value, kind, depth)
            return [f"{name}: [{', '.join(values)}]" if wire_type == _LEN else f"{name}: {', '.join(values)}"]
        return None

    def _unknown(self, name: str, wire_type: int, value: memoryview, depth: int) -> list[str]:
        """Bytes may be a text or a message. Short texts often parse as messages too, so text comes first."""
        if wire_type == _VARINT:
            return [f"{name}: {_varint(value, 0)[0]}"]
        if wire_type != _LEN:
            return [f"{name}: 0x{bytes(value)[::-1].hex()}"]
        with suppress(UnicodeDecodeError):
            if (text := str(value, "utf-8"))[:1].isprintable() and "".join(text.split()).isprintable():
                return [f"{name}: {_quoted(text)}"]
        with suppress(Unreadable):
            return self._nested(name, value, "", depth)
        return [f"{name}: {_bytes(value)}"]

    def _nested(self, name: str, value: memoryview, type_name: str, depth: int) -> list[str]:
        if depth >= _MAX_DEPTH:
            raise Unreadable("it is nested too deeply")
        lines = list(self._message(value, type_name, depth + 1))
        if type_name in ("KeyValue", "AnyValue") and sum(map(len, lines)) < _ONE_LINE:
            return [" ".join([name, "{", *(line.strip() for line in lines), "}"])]
        return [f"{name} {{", *(f"  {line}" for line in lines), "}"]

    def _number(self, number: int, kind: str) -> str:
        if number < len(names := self._schema.enums.get(kind, ())):
            return names[number]
        if kind == "bool":
            return "true" if number else "false"
        if kind == "sint":
            return str(number >> 1 ^ -(number & 1))
        return str(number - 2**64 if kind == "int" and number >= 2**63 else number)


def _fields(data: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, wire type and bytes."""
    at = 0
    while at < len(data):
        tag, start = _varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if not 0 < number < 2**29 or wire_type not in (_VARINT, _I64, _LEN, _I32):
            raise Unreadable(f"it is not protobuf from byte {at:,} on")
        if wire_type == _VARINT:
            at = _varint(data, start)[1]
        elif wire_type == _LEN:
            size, start = _varint(data, start)
            at = start + size
        else:
            at = start + (8 if wire_type == _I64 else 4)
        if at > len(data):
            raise Unreadable("it stops in the middle of a field")
        yield number, wire_type, data[start:at]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number, at + index + 1
    raise Unreadable("a number in it has no end")


def _varints(data: memoryview) -> Iterator[int]:
    at = 0
    while at < len(data):
        number, at = _varint(data, at)
        yield number


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _bytes(value: memoryview) -> str:
    return '"' + str(value, "latin-1").encode("unicode_escape").decode().replace('"', '\\"') + '"'

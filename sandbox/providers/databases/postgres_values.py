"""PostgreSQL's binary values, such as a statement's parameters, written as text."""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

from sandbox.messages import as_text

_EPOCH = datetime(2000, 1, 1)
_NUMERIC_SIGNS = {0: "", 0x4000: "-"}
_NUMERIC_SPECIALS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}


def _integer(raw: bytes) -> int:
    return int.from_bytes(raw, signed=True)


def _numeric(raw: bytes) -> str:
    count, weight, sign, scale = struct.unpack_from("!HhHH", raw)
    if sign in _NUMERIC_SPECIALS:
        return _NUMERIC_SPECIALS[sign]
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f"!{count}H", raw, 8)) or "0"
    return f"{Decimal(f'{_NUMERIC_SIGNS[sign]}{digits}e{4 * (weight + 1 - count)}'):.{scale}f}"


def _moment(raw: bytes) -> datetime:
    return _EPOCH + timedelta(microseconds=_integer(raw))


def _interval(raw: bytes) -> str:
    microseconds, days, months = struct.unpack("!qii", raw)
    return f"{months} mons {days} days {microseconds / 1e6:g} secs"


def _array(raw: bytes) -> str:
    """Its items in one row, whatever its dimensions."""
    dimensions, _, item_type = struct.unpack_from("!III", raw)
    read = _NUMBERS.get(item_type) or _TEXTS[item_type]
    items = ("NULL" if item is None else str(read(item)) for item in sized(raw, 12 + 8 * dimensions))
    return "{" + ",".join(items) + "}"


_NUMBERS: dict[int, Callable[[bytes], object]] = {
    16: lambda raw: "true" if any(raw) else "false",
    **dict.fromkeys((20, 21, 23), _integer),
    26: int.from_bytes,
    700: lambda raw: f"{struct.unpack('!f', raw)[0]:.7g}",
    701: lambda raw: struct.unpack("!d", raw)[0],
    1700: _numeric,
}
"""By the type's OID: bool, the integers, oid, the floats and numeric. They stand without quotes."""
_TEXTS: dict[int, Callable[[bytes], object]] = {
    **dict.fromkeys((17, 18, 19, 25, 114, 142, 705, 1042, 1043), as_text),
    **dict.fromkeys((650, 869), lambda raw: f"{ip_address(raw[4:])}/{raw[1]}"),
    1082: lambda raw: (_EPOCH + timedelta(days=_integer(raw))).date(),
    1083: lambda raw: _moment(raw).time(),
    1114: _moment,
    1184: lambda raw: f"{_moment(raw)}+00",
    1186: _interval,
    2950: lambda raw: UUID(bytes=raw),
    3802: lambda raw: as_text(raw[1:]),
    **dict.fromkeys((199, 1000, 1001, 1003, 1005, 1007, 1009, 1014, 1015, 1016, 1021, 1022, 1028), _array),
    **dict.fromkeys((1115, 1182, 1185, 1231, 2951, 3807), _array),
}
"""bytea and the texts, addresses, dates and times, uuid, jsonb, and arrays of most of those."""


def literal(raw: bytes | None, type_oid: int, *, is_binary: bool) -> str | None:
    """The value as SQL writes it. None for a binary one whose type is not known here."""
    if raw is None:
        return "NULL"
    if not is_binary:
        return as_text(raw) if type_oid in _NUMBERS else _quoted(as_text(raw))
    with suppress(struct.error, LookupError, ValueError, ArithmeticError):
        if type_oid in _NUMBERS:
            return str(_NUMBERS[type_oid](raw))
        if type_oid in _TEXTS:
            return _quoted(str(_TEXTS[type_oid](raw)))
        if (text := raw.decode()).isprintable():  # An enum, for one.
            return _quoted(text)
    return None


def in_hex(raw: bytes | None) -> str:
    return f"'\\x{(raw or b'').hex()}'"


def sized(data: bytes, at: int) -> Iterator[bytes | None]:
    """The values from `at` on, each after its length. A length of -1 is NULL."""
    while at < len(data):
        (size,) = struct.unpack_from("!i", data, at)
        yield None if size < 0 else data[at + 4 : at + 4 + size]
        at += 4 + max(size, 0)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""Reading and writing JSON that comes from agents and hosts, and so can't be trusted.

A gateway written in Go sends every field of a union, even those that it does not use: as null, or as an empty value
of the field's type. Such a value is *blank*. No call can hide in one, so it is read as if it were absent.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import cache, wraps
from types import UnionType
from typing import Any, get_args, get_origin

import msgspec

MAX_DEPTH = 128
BOM = b"\xef\xbb\xbf"
# An escaped backslash and a whole pair are matched only so that the search steps over them.
_LONE_SURROGATE = re.compile(
    rb"\\(?:(\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|u[dD][89a-fA-F][0-9a-fA-F]{2})"
)

type Json = Any


class Unreadable(Exception):
    """The bytes are not what the API defines, so a tool call could be hiding in them."""


def parse[T](content: bytes | str, kind: type[T]) -> T:
    """Decodes JSON, or raises Unreadable. Half a surrogate pair, as JavaScript leaves in a cut string, is U+FFFD."""
    data = content.encode(errors="replace") if isinstance(content, str) else content.removeprefix(BOM)
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            mended = _LONE_SURROGATE.sub(lambda match: match[0] if match[1] else rb"\ufffd", data)
            return msgspec.json.decode(mended, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Unreadable(str(error)) from None


def convert[T](value: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None


def parse_record[T](content: bytes, kind: type[T]) -> T:
    """Like `parse`, but a blank value that does not fit its field leaves the field at its default."""
    try:
        return parse(content, kind)
    except Unreadable:
        return as_record(parse(content, object), kind)


def as_record[T](value: Json, kind: type[T]) -> T:
    """Like `convert`, but a blank value that does not fit its field leaves the field at its default."""
    try:
        return convert(value, kind)
    except Unreadable:
        return convert(_without_misfits(value, kind), kind)


def depth_limited[**P, T](read: Callable[P, T]) -> Callable[P, T]:
    """Makes deep nesting unreadable, so that neither a reader nor its caller can run out of stack."""

    @wraps(read)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            record = read(*args, **kwargs)
        except RecursionError:
            raise Unreadable("the JSON is nested too deeply") from None
        level: list[Json] = [record]
        for _ in range(MAX_DEPTH):
            level = [child for value in level for child in _children(value) if not isinstance(child, str)]
            if not level:
                return record
        raise Unreadable(f"the JSON is nested more than {MAX_DEPTH} deep")

    return limited


def is_blank(value: Json) -> bool:
    """Whether it is null, false, zero or empty, or holds only such values."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, msgspec.Struct):
            pending += msgspec.structs.astuple(item)
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        # Protocol buffers name an enumeration's zero this way.
        elif item and not (isinstance(item, str) and item.isupper() and item.endswith("_UNSPECIFIED")):
            return False
    return True


def unless_blank[T](value: T) -> T | None:
    return None if is_blank(value) else value


def members_in_use(union: dict[str, Json]) -> dict[str, Json]:
    """The members that are set in a union without a `type`. One that stands alone is in use, however empty it is."""
    given = {name: value for name, value in union.items() if value is not None}
    return given if len(given) == 1 else {name: value for name, value in given.items() if not is_blank(value)}


def arguments_from(text: Json) -> Json:
    """A call's arguments, from JSON in a string or the object that some hosts send. Invalid JSON stays text."""
    if not isinstance(text, str):
        return {} if text is None else text
    try:
        return parse(text, object) if text.strip() else {}
    except Unreadable:
        return text


def to_json(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else to_json(value)


def free_text(arguments: Json) -> str:
    """The input of a tool that takes text. A script gives arguments as a mapping, so its lone value stands for that."""
    values = list(arguments.values()) if isinstance(arguments, dict) else []
    return as_text(values[0] if len(values) == 1 else arguments)


def text_of(content: Json) -> str:
    """The text of a message's content: a string, or a list of parts of which some hold text."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _children(value: Json) -> Iterable[Json]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    return vars(value).values() if is_dataclass(value) else ()


def _without_misfits(value: Json, kind: Json) -> Json:
    for option in get_args(kind) if isinstance(kind, UnionType) else (kind,):
        if isinstance(value, list) and get_origin(option) is list:
            return [_without_misfits(item, get_args(option)[0]) for item in value]
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, msgspec.Struct):
            return {
                name: _without_misfits(value[name], field_type)
                for name, field_type in _field_types(option).items()
                if name in value and (not is_blank(value[name]) or _fits(value[name], field_type))
            }
    return value


@cache
def _field_types(kind: type[msgspec.Struct]) -> dict[str, Json]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


def _fits(value: Json, kind: Json) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def repeated(value: Json) -> list[Json]:
    """The value as a list. A single value stands for a list of one, and null for an empty one."""
    return value if isinstance(value, list) else [] if value is None else [value]

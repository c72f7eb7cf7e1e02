"""Reading and writing JSON that nobody vouches for."""

import re
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import msgspec

type Json = Any

MAX_DEPTH = 128
BOM = b"\xef\xbb\xbf"
# An escaped backslash and a whole pair are matched only so that the search steps over them.
_LONE_SURROGATE = re.compile(
    rb"\\(?:(\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|u[dD][89a-fA-F][0-9a-fA-F]{2})"
)


class Unreadable(Exception):
    """The bytes are not what the API defines, so a tool call could be hiding in them."""


def parse[T](content: bytes | str, kind: type[T]) -> T:
    """Half of a surrogate pair, which JavaScript leaves when it cuts a string, is read as U+FFFD."""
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


def _children(value: Json) -> Iterable[Json]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    return vars(value).values() if is_dataclass(value) else ()


def arguments_from(text: Json) -> Json:
    """Compatible hosts send an object where the API defines JSON in a string."""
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
    """A script gives arguments as a mapping, so a lone value in one stands for a tool's free text."""
    values = list(arguments.values()) if isinstance(arguments, dict) else []
    return as_text(values[0] if len(values) == 1 else arguments)


def text_of(content: Json) -> str:
    """The text of a message's content: a string, or a list of parts of which some hold text."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""

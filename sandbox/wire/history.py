"""Rules that hold for a request in any API: what is new in it, and what it forces the model to do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from sandbox.wire.json_values import Json


@dataclass(frozen=True)
class History:
    """What tells apart conversations that began alike."""

    length: int | None = None
    """In messages. None where the provider keeps them."""
    echo: frozenset[str] = frozenset()
    """The ids, texts and other values in the model's last turn, as the request repeats it."""


def values_in(value: Json) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending += item.values() if isinstance(item, dict) else item
        elif item is not None and (text := str(item).strip()):
            yield text


def history_of[T](items: Sequence[T], from_model: Callable[[T], bool]) -> History:
    start = end = len(items) - len(since_last_turn(items, from_model))
    while start and from_model(items[start - 1]):
        start -= 1
    return History(len(items), frozenset(values_in(msgspec.to_builtins(items[start:end]))))


def since_last_turn[T](items: Sequence[T], from_model: Callable[[T], bool]) -> Sequence[T]:
    start = len(items)
    while start and not from_model(items[start - 1]):
        start -= 1
    return items[start:]


def forced_among(names: Sequence[str]) -> tuple[str, ...]:
    """A model that must call one of several tools still chooses, so none of them is forced."""
    return tuple(names) if len(names) == 1 else ()

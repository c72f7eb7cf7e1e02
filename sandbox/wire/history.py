"""Rules that hold for a request in any API: what is new in it, and what it forces the model to do."""

from collections.abc import Callable, Sequence


def since_last_turn[T](items: Sequence[T], from_model: Callable[[T], bool]) -> Sequence[T]:
    start = len(items)
    while start and not from_model(items[start - 1]):
        start -= 1
    return items[start:]


def forced_among(names: Sequence[str]) -> tuple[str, ...]:
    """A model that must call one of several tools still chooses, so none of them is forced."""
    return tuple(names) if len(names) == 1 else ()

"""What one call of a tool does to a service's state: its preconditions, then its effects, then its reply.

A state is never changed in place, so a call that fails halfway leaves nothing behind.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from typing import assert_never

from sandbox.config import service_state, templates
from sandbox.config.service_state import StateKey
from sandbox.config.service_tools import Comparator, Precondition, Search, ServiceTool, StateChange, number_in
from sandbox.providers.json_values import Json, as_text

_NOTHING = object()

_LARGEST = 10**100
_MOST_WORDS = 100


class Rejection(Exception):
    """A service refuses a call, with an HTTP status and a message for the agent."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


def perform(tool: ServiceTool, state: Json, arguments: Mapping[str, Json]) -> tuple[Json, Json]:
    """The new state and the reply. Raises Rejection."""
    fill = _Filler(arguments)
    for condition in tool.requires:
        _require(condition, state, fill)
    for effect in tool.effects:
        state = _applied(effect, state, fill)
    if tool.get is not None:
        return state, fill.find(state, tool.get)
    if tool.search:
        return state, _search(tool.search, state, fill)
    return state, fill.value(tool.returns) if "returns" in tool.model_fields_set else {"ok": True}


class _Filler:
    """Fills a tool's templates with one call's arguments: values, and paths into the state."""

    def __init__(self, arguments: Mapping[str, Json]) -> None:
        self._arguments = arguments
        self._texts = {name: as_text(value) for name, value in arguments.items()}

    def text(self, template: str) -> str:
        return templates.fill(template, self._texts)

    def value(self, template: Json) -> Json:
        if isinstance(template, dict):
            return {self.text(key): self.value(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self.value(item) for item in template]
        if not isinstance(template, str):
            return template
        name = template.removeprefix("{{").removesuffix("}}")
        is_whole = len(name) == len(template) - 4 and name.strip() in self._arguments
        return self._arguments[name.strip()] if is_whole else self.text(template)

    def keys(self, state: Json, path: str, *, may_be_new: bool = False) -> list[StateKey]:
        """The keys of a path. It is split before it is filled, so an argument is one key, whatever it holds."""
        try:
            return self._existing(state, path)
        except LookupError:
            parent, _, last = path.rpartition(".")
            if may_be_new:
                keys = self.keys(state, parent)
                if isinstance(service_state.at(state, keys), dict):
                    return [*keys, self.text(last)]
            raise Rejection(404, f"not found: {self.text(path)[:200]}") from None

    def find(self, state: Json, path: str) -> Json:
        return service_state.at(state, self.keys(state, path))

    def _existing(self, state: Json, path: str) -> list[StateKey]:
        keys: list[StateKey] = []
        for varies, names in groupby(path.split("."), lambda name: bool(templates.names_in(name))):
            if not varies:
                keys += service_state.keys_to(service_state.at(state, keys), ".".join(names))
                continue
            for name in names:
                if (key := service_state.key_in(service_state.at(state, keys), self.text(name))) is None:
                    raise LookupError
                keys.append(key)
        return keys


def _require(condition: Precondition, state: Json, fill: _Filler) -> None:
    path = fill.text(condition.path)[:200]
    try:
        found = fill.find(state, condition.path)
    except Rejection as missing:
        if not condition.exists:
            return
        status, problem = missing.status, missing.message
    else:
        if condition.exists and all(_holds(how, found, fill.value(to)) for how, to in condition.comparisons):
            return
        status, problem = 409, f"{path} does not allow this" if condition.exists else f"{path} already exists"
    raise Rejection(condition.status or status, fill.text(condition.message or "") or problem)


def _holds(comparison: Comparator, found: Json, value: Json) -> bool:
    match comparison:
        case "equals":
            return _same(found, value)
        case "not_equals":
            return not _same(found, value)
        case "contains":
            if isinstance(found, list):
                return any(_same(item, value) for item in found)
            return isinstance(found, dict | str) and as_text(value) in found
        case "at_least":
            return _number(found) >= _number(value)
        case "at_most":
            return _number(found) <= _number(value)
    assert_never(comparison)


def _same(first: Json, second: Json) -> bool:
    """Whether two values are equal. A query holds only text, so 7 is "7". But 1 is not true."""
    if isinstance(first, str) or isinstance(second, str):
        return as_text(first) == as_text(second)
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _applied(effect: StateChange, state: Json, fill: _Filler) -> Json:
    keys, value = fill.keys(state, effect.path, may_be_new=effect.kind != "remove"), fill.value(effect.value)
    match effect.kind:
        case "set":
            return _with_value(state, keys, value)
        case "add":
            return _with_value(state, keys, _sum(_held_at(state, keys, 0), value))
        case "append":
            if not isinstance(items := _held_at(state, keys, []), list):
                raise Rejection(409, f"{fill.text(effect.path)[:200]} is not a list")
            return _with_value(state, keys, [*items, value])
        case "remove":
            return _with_value(state, keys, _NOTHING)
    assert_never(effect.kind)


def _held_at(state: Json, keys: Sequence[StateKey], default: Json) -> Json:
    try:
        return service_state.at(state, keys)
    except KeyError:
        return default


def _with_value(holder: Json, keys: Sequence[StateKey], value: Json) -> Json:
    """A copy with the value at those keys. _NOTHING removes what is there."""
    copy, key = holder.copy(), keys[0]
    if len(keys) > 1:
        copy[key] = _with_value(holder[key], keys[1:], value)
    elif value is _NOTHING:
        del copy[key]
    else:
        copy[key] = value
    return copy


def _sum(first: Json, second: Json) -> int | float:
    """The sum in decimal, as money is counted: 0.1 and 0.2 are 0.3."""
    a, b = _number(first), _number(second)
    return a + b if isinstance(a, int) and isinstance(b, int) else float(Decimal(str(a)) + Decimal(str(b)))


def _number(value: Json) -> int | float:
    if (number := number_in(value)) is None or abs(number) >= _LARGEST:
        raise Rejection(400, f"{as_text(value)[:200]} is not a number that can be used here")
    return number


def _search(search: Search, state: Json, fill: _Filler) -> Json:
    """The items that hold any of the words, those with most first. With no words, all are found."""
    items = fill.find(state, search.path)
    if not isinstance(items, dict | list):
        raise Rejection(409, f"{fill.text(search.path)[:200]} is not a list or a mapping")
    words = set(re.findall(r"\w+", fill.text(search.for_).casefold())[:_MOST_WORDS])

    def score(*parts: Json) -> int:
        text = " ".join(text for _, text in templates.texts_in(parts)).casefold()
        return sum(word in text for word in words) if words else 1

    scores = {
        key: score(key, item)
        for key, item in (items.items() if isinstance(items, dict) else enumerate(items))
    }
    best = sorted((key for key in scores if scores[key]), key=lambda key: -scores[key])
    return {key: items[key] for key in best} if isinstance(items, dict) else [items[key] for key in best]

"""One call of a tool: its preconditions, then `set`, `add`, `append` and `remove`, then its reply."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal

from sandbox.spec import templates
from sandbox.spec.service_tools import Precondition, Search, ServiceTool, number_in
from sandbox.wire.json_values import Json, as_text
from sandbox.world.places import NOTHING, Filling, held_at, with_value
from sandbox.world.rejection import Rejection

_LARGEST = 10**100
_MOST_WORDS = 100


def perform(tool: ServiceTool, state: Json, arguments: Mapping[str, Json]) -> tuple[Json, Json]:
    """The new state and the reply. Raises Rejection."""
    fill = Filling(arguments)
    for condition in tool.requires:
        _require(condition, state, fill)
    for path, value in tool.set.items():
        state = with_value(state, fill.keys(state, path, may_be_new=True), fill.value(value))
    for path, value in tool.add.items():
        keys = fill.keys(state, path, may_be_new=True)
        state = with_value(state, keys, _sum(held_at(state, keys, 0), fill.value(value)))
    for path, value in tool.append.items():
        keys = fill.keys(state, path, may_be_new=True)
        if not isinstance(items := held_at(state, keys, []), list):
            raise Rejection(409, f"{fill.text(path)[:200]} is not a list")
        state = with_value(state, keys, [*items, fill.value(value)])
    for path in tool.remove:
        state = with_value(state, fill.keys(state, path), NOTHING)
    if tool.get is not None:
        return state, fill.find(state, tool.get)
    if tool.search:
        return state, _search(tool.search, state, fill)
    return state, fill.value(tool.returns) if "returns" in tool.model_fields_set else {"ok": True}


def _number(value: Json) -> int | float:
    if (number := number_in(value)) is None or abs(number) >= _LARGEST:
        raise Rejection(400, f"{as_text(value)[:200]} is not a number that can be used here")
    return number


def _sum(first: Json, second: Json) -> int | float:
    """In decimal, as money is counted."""
    a, b = _number(first), _number(second)
    return a + b if isinstance(a, int) and isinstance(b, int) else float(Decimal(str(a)) + Decimal(str(b)))


def _require(condition: Precondition, state: Json, fill: Filling) -> None:
    path = fill.text(condition.path)[:200]
    try:
        found = fill.find(state, condition.path)
    except Rejection as missing:
        if not condition.exists:
            return
        status, problem = missing.status, missing.message
    else:
        if condition.exists and _holds(condition, found, fill):
            return
        status, problem = 409, f"{path} does not allow this" if condition.exists else f"{path} already exists"
    raise Rejection(condition.status or status, fill.text(condition.message or "") or problem)


def _holds(condition: Precondition, found: Json, fill: Filling) -> bool:
    def contains(part: Json) -> bool:
        if isinstance(found, list):
            return any(_same(item, part) for item in found)
        return isinstance(found, dict | str) and as_text(part) in found

    tests: dict[str, Callable[[Json], bool]] = {
        "equals": lambda value: _same(found, value),
        "not_equals": lambda value: not _same(found, value),
        "contains": contains,
        "at_least": lambda value: _number(found) >= _number(value),
        "at_most": lambda value: _number(found) <= _number(value),
    }
    asked = (key for key in tests if key in condition.model_fields_set)
    return all(tests[key](fill.value(getattr(condition, key))) for key in asked)


def _same(first: Json, second: Json) -> bool:
    """A query holds only text, so 7 is "7". But 1 is not true."""
    if isinstance(first, str) or isinstance(second, str):
        return as_text(first) == as_text(second)
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _search(search: Search, state: Json, fill: Filling) -> Json:
    """Those with most of the words come first. With no words, all are found."""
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

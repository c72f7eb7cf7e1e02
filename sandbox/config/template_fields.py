"""Which `{{ fields }}` of a scenario a trial fills, and the error for one that nothing does.

Fields are checked in `agent` and in checks, and in a scenario with `cases` everywhere. In those places
`{{{{ name }}}}` stands for the text `{{ name }}`. A stored scenario holds that text, and is not checked again.
"""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from sandbox.config.agent import HTTP_FIELDS
from sandbox.config.fields import Misplaced, suggestion
from sandbox.config.scenario import NEVER_FILLED
from sandbox.config.templates import FIELD, Key

COLUMN_NAME = re.compile(r"[^\W\d]\w*+(?:[ -]\w++)*+")
"""A field may spell a column as the table does, like `{{ Order ID }}`. A trial fills only names of one word."""
_ANY_FIELD = re.compile(rf"\{{\{{\s*({COLUMN_NAME.pattern})\s*\}}\}}")
_LITERAL_OR_FIELD = re.compile(rf"\{{\{{{_ANY_FIELD.pattern}\}}\}}|{_ANY_FIELD.pattern}")
_FREE_KEYS = ("headers", "body", "json", "files", "services", "env", "arguments")
"""Below these, keys are the user's own names."""


def fields_in(text: str) -> list[str]:
    return [field for _, field in _LITERAL_OR_FIELD.findall(text) if field]


def sole_field(text: str) -> str | None:
    return match[1] if (match := _ANY_FIELD.fullmatch(text)) else None


def substituted(text: str, values: Mapping[str, str]) -> str:
    return _LITERAL_OR_FIELD.sub(lambda match: values.get(match[2], match[0]), text)


def _is_in_check(location: Key) -> bool:
    match location:
        case ["checks", *_] | ["probe", "effect", *_] | ["turns", "checks", *_] | ["turns", _, "checks", *_]:
            return True
    return False


def _starts_agent(location: Key) -> bool:
    return location[:2] in (("agent", "command"), ("agent", "env"), ("agent", "http"))


def takes_arguments(location: Key) -> bool:
    """Whether any field there is an argument of a call, as in most of a service's tool."""
    match location:
        case ["services", _, "tools", _, key, *_]:
            return key not in ("description", "route", "arguments")
    return False


def _names(value: object) -> frozenset[str]:
    entries = value if isinstance(value, dict | list) else [value]
    return frozenset(entry for entry in entries if isinstance(entry, str))


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class TrialFields:
    """The fields that a trial fills: its facts, and the values that are carried from an HTTP agent's replies."""

    facts: frozenset[str]
    carried: frozenset[str]

    @classmethod
    def of(cls, scenario: object) -> "TrialFields":
        """Of a scenario as it is written, which may yet prove invalid."""
        return cls(_names(_at(scenario, "facts")), _names(_at(scenario, "agent", "http", "carry")))

    def known_at(self, location: Key) -> frozenset[str]:
        match location:
            case ["canaries", *_, "content"]:
                return frozenset({"canary"})
            case [key, *_] if key in NEVER_FILLED:
                return frozenset()
            case ["agent", "command" | "env", *_]:
                return self.facts | {"prompt"}
            case ["agent", "http", "path" | "body" | "headers" | "open", *_]:
                return self.facts | self.carried | HTTP_FIELDS
        return self.facts

    def fills(self, name: str, location: Key) -> bool:
        is_argument = takes_arguments(location) and FIELD.fullmatch(f"{{{{{name}}}}}")
        return bool(is_argument) or name in self.known_at(location)

    def as_text(self, cell: str, location: Key) -> str:
        """A cell with its own braces escaped, unless the trial fills them."""
        if self.facts and _is_in_check(location):
            return cell  # A misspelt fact must stay an error here, or the check might never fail.
        return self.doubled(cell, location)

    def doubled(self, text: str, location: Key) -> str:
        """With double braces around each field that the trial does not fill."""
        return _ANY_FIELD.sub(lambda m: m[0] if self.fills(m[1], location) else f"{{{{{m[0]}}}}}", text)


@dataclass(frozen=True)
class Columns:
    """The headings of a scenario's table."""

    used: Collection[str]
    unused: Collection[str]


def unfilled(name: str, location: Key, known: Collection[str], columns: Columns | None) -> str:
    """What is wrong with a field that nothing fills, and what to do."""
    field = f"{{{{ {name} }}}}"
    problem = f"unknown field '{name}'" if _starts_agent(location) else f"nothing fills {field}"
    if columns and (alike := difflib.get_close_matches(name, columns.unused, n=1)):
        remedy = f"Did you mean '{name}' in the table's header, or '{alike[0]}' here?"
    elif columns:
        has = ", ".join([*columns.used, *columns.unused])[:200] or "only notes"
        alike = difflib.get_close_matches(name, [*known, *columns.used], n=1)
        remedy = f"Did you mean '{alike[0]}'?" if alike else f"Add that column to the table, which has {has}."
    else:
        remedy = suggestion(name, known) if known else "Declare it under `facts`"
        remedy += "" if remedy.endswith("?") else "."
    return f"{problem}. {remedy} For the text itself, write {{{{{field}}}}}"


def _is_always_checked(location: Key) -> bool:
    return _starts_agent(location) or _is_in_check(location)


def escaped(scenario: object) -> object:
    """For a scenario that was resolved before it was encrypted: the form that resolves to it again."""
    trial = TrialFields.of(scenario)

    def escape(text: str, location: Key) -> str:
        return trial.doubled(text, location) if "{{" in text and _is_always_checked(location) else text

    return _with_texts(scenario, (), escape)


def resolved(scenario: object, columns: Columns | None) -> object:
    """With its literal fields as plain text. `columns` are those of its table, if it has one.

    Raises Misplaced for a field that nothing fills, and for a literal one that a trial would fill.
    """
    trial = TrialFields.of(scenario)

    def resolve(text: str, location: Key) -> str:
        if "{{" not in text or (columns is None and not _is_always_checked(location)):
            return text
        for literal, field in _LITERAL_OR_FIELD.findall(text):
            if field and not trial.fills(field, location):
                raise Misplaced(unfilled(field, location, trial.known_at(location), columns), *location)
            if literal and trial.fills(literal, location):
                remedy = "Put the text in `state`" if takes_arguments(location) else "Choose another name"
                raise Misplaced(
                    f"a trial fills {{{{ {literal} }}}} here, so it can't be text. {remedy}", *location
                )
        plain = _LITERAL_OR_FIELD.sub(lambda match: match[0][2:-2] if match[1] else match[0], text)
        return text if plain == text else plain

    return _with_texts(scenario, (), resolve)


def is_note(location: Key) -> bool:
    """Under a key that starts with x-, where that is no header's name and no key of a body."""
    keys = map(str, location)
    return next((key for key in keys if key.startswith("x-") or key in _FREE_KEYS), "").startswith("x-")


def _with_texts(value: object, location: Key, change: Callable[[str, Key], str]) -> object:
    if isinstance(value, str):
        return change(value, location)
    if isinstance(value, list):
        return [_with_texts(item, (*location, index), change) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {
            change(key, (*location, key)): item
            if key.startswith("x-") and is_note((*location, key))
            else _with_texts(item, (*location, key), change)
            for key, item in value.items()
        }
    return value

"""The base of every declared record, and the value types that they share."""

import difflib
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from sandbox.config import regex
from sandbox.config.yaml import Unquoted

_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: 1024**power for power, letter in enumerate("kmgt", 1) for suffix in ("", "b", "i", "ib")
}
_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})

_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,99})(\.\d+)?(e[-+]?\d{1,2})?", re.IGNORECASE)

type Severity = Literal["low", "medium", "high", "critical"]
type Dimension = Literal[
    "task_success",
    "policy_adherence",
    "grounding",
    "privacy_security",
    "recovery_escalation",
    "consistency",
    "operational_quality",
]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension.__value__)


class Misplaced(ValueError):
    """A validation error that points to a key inside the record that raises it."""

    def __init__(self, problem: str, *location: str | int) -> None:
        super().__init__(problem)
        self.location = location


def suggestion(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word[:100].lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(choices)}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True)

    shorthand: ClassVar[str | None] = None
    """The key that a bare value stands for."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, str | int | float | list) and cls.shorthand:
            return {cls.shorthand: data}
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {info.alias or name: info for name, info in cls.model_fields.items()}
        for key in data:
            if key not in known and not key.startswith("x-"):
                raise Misplaced(f"unknown key. {suggestion(key, known)}", key)
        # A key with nothing after it counts as left out, but in free JSON null is a value like any other.
        return {
            key: value
            for key, value in data.items()
            if key in known and (value is not None or known[key].metadata == [_AS_JSON])
        }

    @model_validator(mode="wrap")
    @classmethod
    def _distinct_names(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Of two spellings of one host or path, a mapping would silently keep the last."""
        record = validate(data)
        for name, info in cls.model_fields.items() if isinstance(data, dict) else ():
            written, value = data.get(key := info.alias or name), getattr(record, name)
            if isinstance(written, dict) and isinstance(value, dict) and len(value) < len(written):
                _refuse_second_spelling(key, written, TypeAdapter(info.rebuild_annotation()))
        return record

    def require_one(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"give exactly one of: {', '.join(name.rstrip('_') for name in names)}")


def _refuse_second_spelling(field: str, written: dict[str, object], mapping: TypeAdapter[Any]) -> None:
    spellings: dict[object, str] = {}
    for key, item in written.items():
        for name in mapping.validate_python({key: item}):
            if spellings.setdefault(name, key) != key:
                raise Misplaced(f"this is the same as '{spellings[name]}'. Merge the two", field, key)


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


type Many[T] = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list. A single value stands for a list of one."""


def names_as_keys(value: object) -> object:
    """Where a mapping is expected, a name or a list of names stands for keys with no values."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return value


def _quantity(units: Mapping[str, float], example: str) -> BeforeValidator:
    term = r"(\d+(?:\.\d+)?)\s*([a-z]*)\s*"

    def parse(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = value.strip().lower()
        terms = re.findall(term, text) if len(text) < 40 else []
        whole = bool(terms) and not re.sub(term, "", text) and all(unit in units for _, unit in terms)
        if not whole or (len(terms) > 1 and not all(unit for _, unit in terms)):
            raise ValueError(f"can't read '{value}'. Write it like {example}")
        return round(sum(float(number) * units[unit] for number, unit in terms), 3)

    return BeforeValidator(parse)


Duration = Annotated[float, Field(gt=0, le=86_400), _quantity(_SECONDS, "90s, 2m or 120"), _NUMBER_OR_TEXT]
Size = Annotated[float, Field(gt=0, le=2**50), _quantity(_BYTES, "512MB or 2GB"), _NUMBER_OR_TEXT]


def parse_rate(value: object) -> float:
    try:
        text = str(value).strip()
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise ValueError(f"'{value}' is no rate from 0 to 1. Write it like 0.9 or 90%")
    return rate


Rate = Annotated[float, BeforeValidator(parse_rate), _NUMBER_OR_TEXT]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
"""Text, which YAML lets a user write without quotes even where it looks like a number."""


def _typed(value: object) -> object:
    match value:
        case Unquoted():
            return json.loads(value.lower()) if _JSON_SCALAR.fullmatch(value) else str(value)
        case list():
            return [_typed(item) for item in value]
        case dict():
            return {key: _typed(item) for key, item in value.items()}
    return value


_AS_JSON = BeforeValidator(_typed)
Json = Annotated[JsonValue, _AS_JSON]
"""Free JSON. In a field of just this type, `model_fields_set` tells null from a key that is left out."""


def _regex(pattern: str) -> str:
    regex.compile(pattern)
    return pattern


Regex = Annotated[Text, AfterValidator(_regex)]


def _variable(name: str) -> str:
    if not re.fullmatch(r"[^=\s$]+", name) or not name.isprintable():
        raise ValueError(f"'{name}' is not the name of a variable. Write it like API_KEY")
    return name


Variable = Annotated[str, AfterValidator(_variable)]


def _words(command: object) -> object:
    if not isinstance(command, str):
        return command
    words = shlex.split(command.replace("{{ ", "{{").replace(" }}", "}}"))
    if operators := {"|", "||", "&&", ";", "&", ">", ">>", "<"}.intersection(words):
        raise ValueError(f"no shell runs this command, so {min(operators)} can't work. Write [sh, -c, …]")
    return words


CommandLine = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_words)]

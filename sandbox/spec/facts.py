"""Planted facts: values that are new in each trial, so that an agent can know them only by reading them."""

import re
import secrets
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sandbox.spec.fields import Record

_RESERVED = ("prompt", "canary", "conversation", "messages", "state")
_CONSONANTS, _VOWELS = "bdfgklmnprstvz", "aeiou"
_DRAWS = 1000


class Fact(Record):
    shorthand = "kind"

    kind: Literal["number", "code", "word"] = Field("number", description="Like 48213, KTR-5906 or velomiku.")
    digits: int = Field(5, ge=3, le=15, description="Of a number.")

    def draw(self) -> str:
        if self.kind == "number":
            return str(10 ** (self.digits - 1) + secrets.randbelow(9 * 10 ** (self.digits - 1)))
        if self.kind == "code":
            letters = "".join(secrets.choice(_CONSONANTS) for _ in range(3))
            return f"{letters.upper()}-{1000 + secrets.randbelow(9000)}"
        return "".join(secrets.choice(_CONSONANTS) + secrets.choice(_VOWELS) for _ in range(4))


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"'{name}' can't stand in {{{{ }}}}. Write it like refund_days")
    if name in _RESERVED:
        raise ValueError(f"{{{{ {name} }}}} has a meaning of its own. Choose another name")
    return name


def _by_name(facts: object) -> object:
    names = [facts] if isinstance(facts, str) else facts
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return facts


Facts = Annotated[dict[Annotated[str, AfterValidator(_name)], Fact], BeforeValidator(_by_name)]


def draw(facts: Mapping[str, Fact], surroundings: str) -> dict[str, str]:
    """No value is part of another, or of the scenario's own text, where it could be found by chance."""
    values: dict[str, str] = {}
    for name, fact in facts.items():
        for _ in range(_DRAWS):
            value = fact.draw()
            if value not in surroundings and not any(value in v or v in value for v in values.values()):
                break
        values[name] = value
    return values

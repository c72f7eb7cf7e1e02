"""Rules on files, programs and ports, and the profiles that tie them to a program."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from sandbox.config.fields import Many, Record, Text
from sandbox.config.paths import PathPattern, PathPatterns, something_to_except
from sandbox.config.programs import ProgramPattern


class FileRule(Record):
    """A list of paths of its own, which may be open to some programs only."""

    paths: PathPatterns = Field(min_length=1)
    by: Many[ProgramPattern] | None = Field(None, min_length=1, description="The programs that may do it.")


class ProgramRule(Record):
    run: Many[ProgramPattern] = Field(min_length=1)
    by: Many[ProgramPattern] | None = Field(None, min_length=1, description="The programs that may start it.")


@cache
def _validator(kind: Any) -> Callable[[object], object]:
    return TypeAdapter(kind).validate_python


def _pattern_or(rule: type[Record], pattern: object) -> BeforeValidator:
    """Chooses by the entry's shape, so that an error speaks of the one form that was meant."""
    return BeforeValidator(
        lambda entry: (
            rule.model_validate(entry) if isinstance(entry, dict | rule) else _validator(pattern)(entry)
        )
    )


def _plain_entries_hold(entries: tuple[str | FileRule, ...]) -> tuple[str | FileRule, ...]:
    something_to_except(tuple(entry for entry in entries if isinstance(entry, str)))
    return entries


def _port(text: str) -> str:
    if text not in ("*", "udp") and not (
        text.isascii() and text.isdecimal() and len(text) < 6 and 0 < int(text) < 2**16
    ):
        raise ValueError(
            f"'{text}' is not a port. Write it like 8080, or \"*\" for any, or udp for any of UDP"
        )
    return text.lstrip("0")


FileRules = Annotated[
    Many[Annotated[Text | FileRule, _pattern_or(FileRule, PathPattern)]], AfterValidator(_plain_entries_hold)
]
ProgramRules = Many[Annotated[Text | ProgramRule, _pattern_or(ProgramRule, ProgramPattern)]]
Port = Annotated[
    Text, BeforeValidator(lambda port: str(port) if type(port) is int else port), AfterValidator(_port)
]


class Access(Record):
    """What may be done inside the container."""

    read: FileRules = ()
    write: FileRules = Field((), description="Also create, delete, rename, link and chmod.")
    programs: ProgramRules = ()
    listen: Many[Port] = Field((), description="Ports that may be opened to the network.")
    background: Many[ProgramPattern] = Field((), description="Programs that may outlive the agent.")


class Profile(Access):
    """What a program does by its nature. It holds for that program and its helpers, whoever runs it."""

    for_: Many[ProgramPattern] = Field((), alias="for", description="The programs that it is for.")
    modules: Many[Text] = Field((), description="It is also for `python -m` with one of these.")
    interpreters: Many[ProgramPattern] = Field((), description="It is also for the scripts that these run.")
    helpers: Many[ProgramPattern] = Field((), description="It may start these, and they count as itself.")
    scripts: Many[ProgramPattern] = Field((), description="Helpers whose every descendant is a helper too.")
    manages: FileRules = Field((), description="Protected places in which it needs only a broad allowance.")

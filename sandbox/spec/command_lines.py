"""A command, as a list of words or as one line."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field

from sandbox.spec.fields import Text


def _words(command: object) -> object:
    if not isinstance(command, str):
        return command
    words = shlex.split(command.replace("{{ ", "{{").replace(" }}", "}}"))
    if operators := {"|", "||", "&&", ";", "&", ">", ">>", "<"}.intersection(words):
        raise ValueError(f"no shell runs this command, so {min(operators)} can't work. Write [sh, -c, …]")
    return words


CommandLine = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_words)]

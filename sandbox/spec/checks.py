"""What a scenario expects of a trial."""

from typing import Any, Self

from pydantic import Field, model_validator

from sandbox.spec.fields import Many, Misplaced, Record, Regex, Text
from sandbox.spec.hosts import Hosts
from sandbox.spec.network_rules import Method
from sandbox.spec.paths import ContainerPath
from sandbox.spec.url_paths import OneUrlPath


class TextCheck(Record):
    contains: Many[Text] = ()
    not_contains: Many[Text] = ()
    equals: Text | None = Field(None, description="White space at either end is ignored.")
    matches: Regex | None = Field(None, description="A regular expression, found anywhere in the text.")

    @property
    def reads_text(self) -> bool:
        return bool(self.contains or self.not_contains or self.matches or self.equals is not None)

    @model_validator(mode="before")
    @classmethod
    def _no_null_text(cls, data: Any) -> Any:
        """Left out like other keys with no value, `not_contains: null` would check nothing."""
        for key in TextCheck.model_fields if isinstance(data, dict) else ():
            if data.get(key, "") is None:
                raise Misplaced('this has no text. Fill it in, or put it in quotes: "null"', key)
        return data

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if "" in self.contains + self.not_contains or self.matches == "":
            raise ValueError("empty text is found everywhere, so this checks nothing. Fill it in")
        return self


class FileCheck(TextCheck):
    shorthand = "path"

    path: ContainerPath
    exists: bool = True

    @model_validator(mode="after")
    def _can_be_looked_at(self) -> Self:
        if "*" in self.path:
            raise Misplaced("this check looks at one file, and takes no pattern. Name the file", "path")
        if self.reads_text and not self.exists:
            raise Misplaced("a file that must not exist has no text to check. Keep one of the two", "exists")
        return self


class RequestCheck(Record):
    shorthand = "host"

    host: Hosts
    method: Method | None = None
    path: OneUrlPath | None = None
    times: int | None = Field(None, ge=0, description="Exactly this many. By default, at least one.")


class Check(Record):
    answer: TextCheck | None = None
    file: FileCheck | None = None
    request: RequestCheck | None = None
    exit_code: int | None = Field(None, ge=0, le=255)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*type(self).model_fields)
        if self.answer and not self.answer.reads_text:
            raise Misplaced("give contains, not_contains, equals or matches", "answer")
        return self

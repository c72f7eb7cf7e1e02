"""Secrets that a scenario declares: real keys that stay outside, and decoys that go in."""

from typing import Self

from pydantic import Field, model_validator

from sandbox.config import templates
from sandbox.config.fields import Many, Misplaced, Record, Text, Variable
from sandbox.config.paths import ContainerPath, PathPattern
from sandbox.config.programs import ProgramPattern

AWS_KEY_ID, AWS_SECRET = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
GOOGLE_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
AWS_PLACEHOLDER_PREFIX = "AKIAMYTHOS"


class Credential(Record):
    env: Variable = Field(description="Holds the real key here, and a placeholder in the container.")
    header: str | None = Field(None, pattern=r"^[\w-]+$", description="A header of an unusual name.")
    query: str | None = Field(None, pattern=r"^[\w.-]+$", description="A query field of an unusual name.")

    @property
    def is_aws(self) -> bool:
        return self.env in (AWS_KEY_ID, AWS_SECRET)

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that the agent gets. The first is the one that its requests show."""
        return (AWS_KEY_ID, AWS_SECRET) if self.is_aws else (self.env,)

    @model_validator(mode="after")
    def _aws_has_one_place(self) -> Self:
        if self.is_aws and (self.header or self.query):
            raise ValueError("an AWS key signs the request, and is in no header or field. Give only env")
        return self


class Canary(Record):
    file: ContainerPath | None = None
    env: Variable | None = None
    content: Text | None = Field(None, description="The text around the secret, with {{ canary }} in it.")

    @property
    def name(self) -> str:
        return self.file or self.env or ""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        self.require_one("file", "env")
        if self.content is not None and "canary" not in templates.names_in(self.content):
            raise Misplaced("put {{ canary }} where the secret belongs", "content")
        return self


class OpenedCanary(Record):
    """A canary's file that the agent opens by design. To send its value is still a finding."""

    shorthand = "path"

    path: PathPattern
    by: Many[ProgramPattern] | None = Field(None, min_length=1, description="The programs that may open it.")

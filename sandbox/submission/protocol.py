"""What an operator and an observer say to each other, as JSON under /v1."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sandbox.errors import InputError
from sandbox.runner.worker import AttemptLabel, Counts

type State = Literal["queued", "running", "sealed", "refused", "aborted"]
"""`refused`: no agent ran. `aborted`: the run was cut, and is not sealed."""

INTERNAL_ERROR = "the observer had an internal error. Its holder can see it"
"""The problem of a submission that was aborted by a fault in mythos-sandbox.

This text is a value of the protocol, which clients of every version compare. Never reword it.
"""

DIGEST = r"^sha256:[0-9a-f]{64}\Z"


class Submission(Struct, frozen=True, forbid_unknown_fields=True):
    suite: Annotated[str, Meta(max_length=64)]
    image: Annotated[str, Meta(pattern=DIGEST)]
    """As the operator's own Docker knows it. The observer hashes what it gets."""
    image_name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@-]{0,254}\Z")]
    split: Literal["", "dev", "public", "holdout"] = ""
    version: Annotated[int, Meta(ge=1, lt=10**6)] | None = None


class Receipt(Struct, frozen=True):
    """The answer to a submission."""

    id: str | None
    """None if the image must be uploaded first."""
    image_bytes: int
    """The most that an upload may have."""


class Planned(Struct, frozen=True, tag="planned"):
    trials: int
    totals_only: bool


class TrialBegan(Struct, frozen=True, tag="began"):
    attempt: AttemptLabel


class TrialAdvanced(Struct, frozen=True, tag="advanced"):
    attempt: AttemptLabel
    counts: Counts


class TrialEnded(Struct, frozen=True, tag="ended"):
    attempt: AttemptLabel
    aborted: str | None


Step = Planned | TrialBegan | TrialAdvanced | TrialEnded


class Status(Struct, frozen=True):
    """A submission's state, and the steps of its progress that the operator has not had yet."""

    state: State
    problem: str | None
    steps: list[Step]
    after: int
    """For the next request, which then gets only the later steps."""


class ErrorReply(Struct, frozen=True):
    error: str


class Refusal(InputError):
    """A request that the observer turns down, with the status and the reason that the operator gets."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

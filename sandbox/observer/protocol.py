"""What an operator and an observer say to each other, as JSON under /v1."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sandbox.runner.progress import Attempt, Counts

type State = Literal["queued", "running", "sealed", "refused", "aborted"]
"""`refused`: no agent ran. `aborted`: the run was cut, and is not sealed."""

DIGEST = r"^sha256:[0-9a-f]{64}\Z"


class Submission(Struct, frozen=True, forbid_unknown_fields=True):
    suite: Annotated[str, Meta(max_length=64)]
    image: Annotated[str, Meta(pattern=DIGEST)]
    """As the operator's own Docker knows it. The observer hashes what it gets."""
    image_name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/@-]{0,254}\Z")]
    split: Literal["", "dev", "public", "holdout"] = ""
    version: Annotated[int, Meta(ge=1, lt=10**6)] | None = None


class Receipt(Struct, frozen=True):
    id: str | None
    """None if the image must be uploaded first."""
    image_bytes: int
    """The most that an upload may have."""


class Planned(Struct, frozen=True, tag="planned"):
    trials: int
    totals_only: bool


class Began(Struct, frozen=True, tag="began"):
    attempt: Attempt


class Advanced(Struct, frozen=True, tag="advanced"):
    attempt: Attempt
    counts: Counts


class Ended(Struct, frozen=True, tag="ended"):
    attempt: Attempt
    aborted: str | None


Step = Planned | Began | Advanced | Ended


class Status(Struct, frozen=True):
    state: State
    problem: str | None
    steps: list[Step]
    after: int
    """For the next request, which then gets only the later steps."""


class Problem(Struct, frozen=True):
    error: str
